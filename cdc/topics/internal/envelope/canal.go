package envelope

import "github.com/go-faster/jx"

func (d *Decoder) canal(value []byte) error {
	if err := d.object(value, d.canalField); err != nil {
		return err
	}
	m := &d.message
	if !d.marks.source || d.word == nil {
		return errNotChange
	}
	switch word := string(d.word); {
	case word == "QUERY" && !d.marks.ddl:
		m.Kind = Query
	case (m.After == nil || d.marks.ddl) && len(m.SQL) > 0:
		m.Kind = Statement
	case word == "TRUNCATE":
		m.Kind = Truncate
	case word == "INSERT":
		m.Kind = Insert
	case word == "INIT": // Alibaba's DTS writes this format, and its first copy of a table so.
		m.Kind, m.Snapshot = Insert, true
	case word == "UPDATE":
		m.Kind = Update
	case word == "DELETE":
		m.Kind, m.Before, m.After = Delete, m.After, nil
	case word == "XACOMMIT" || word == "XAROLLBACK" || word == "GTID" || word == "MHEARTBEAT":
		return nil
	default:
		return unknownWord("type")
	}
	if m.Kind == Statement || m.Kind == Query {
		return nil
	}
	return d.checkRows(jx.Array)
}

func (d *Decoder) canalField(j *jx.Decoder, name []byte) (err error) {
	m := &d.message
	switch string(name) {
	case "isDdl":
		var ddl jx.Raw
		ddl, err = raw(j)
		d.marks.source, d.marks.ddl = true, string(ddl) == "true"
	case "es":
		d.marks.source = true
		m.Time, err = moment(j)
	default:
		err = d.flatField(j, name)
	}
	return err
}
