package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc"
)

// Decoder reads messages. What it returns shares no memory with its input, and
// shares lists of names and watches with earlier results. The zero value is ready to use.
type Decoder struct {
	json, inner jx.Decoder

	// The message being read.
	change        *cdc.Change
	mark          cdc.Mark
	before, after row
	data          []byte // the data of its values, end to end

	// What the next message is likely to repeat.
	table     cdc.Table
	origin    cdc.Origin
	lists     map[string][]string
	listBytes int
	watch     cdc.Watch
	watchJSON []byte
}

// maxListBytes bounds the JSON of the lists that a decoder remembers.
const maxListBytes = 64 << 10

// Decode reads a message into c, unless it is a mark, which it returns. Its
// errors quote nothing from the message.
func (d *Decoder) Decode(body []byte, c *cdc.Change) (*cdc.Mark, error) {
	*c = cdc.Change{}
	d.change, d.mark = c, cdc.Mark{}
	d.before.reset()
	d.after.reset()
	d.json.ResetBytes(body)
	if d.json.ObjBytes(d.field) != nil || !errors.Is(d.json.Skip(), io.EOF) {
		return nil, errors.New("the body is not JSON in rebuilder's envelope")
	}
	if c.Op == opMark {
		return d.finishMark()
	}
	if err := d.checkShape(); err != nil {
		return nil, err
	}
	return nil, d.finishRows()
}

func (d *Decoder) field(j *jx.Decoder, name []byte) (err error) {
	c := d.change
	switch string(name) {
	case "op":
		c.Op, err = readOp(j)
	case "before":
		err = d.before.readValues(j)
	case "after":
		err = d.after.readValues(j)
	case "source":
		err = j.ObjBytes(d.sourceField)
	case "columns":
		c.Columns, err = d.names(j)
	case "pk":
		c.PrimaryKey, err = d.names(j)
	case "changed":
		c.Changed, err = d.names(j)
	case "types":
		err = j.ObjBytes(d.typesField)
	case "reason":
		c.Reason, err = j.Str()
	case "empty":
		c.Empty, err = j.Bool()
	case "gone":
		c.Gone, err = j.Bool()
	case "unlogged_cascades":
		c.UnloggedCascades, err = j.Bool()
	case "doubts":
		var raw jx.Raw
		if raw, err = j.Raw(); err == nil {
			err = json.Unmarshal(raw, &d.mark.Doubts)
		}
	case "since_ns":
		d.mark.Since, err = readTime(j)
	case "partitions":
		d.mark.Partitions, err = j.Int()
	case "watch", "unproven":
		if d.mark.Unproven {
			return j.Skip()
		}
		d.mark.Unproven = string(name) == "unproven"
		d.mark.Watch, err = d.readWatch(j)
	default:
		err = j.Skip()
	}
	return err
}

func (d *Decoder) sourceField(j *jx.Decoder, name []byte) (err error) {
	c := d.change
	switch string(name) {
	case "db":
		c.Table.Database, err = readRepeated(j, &d.table.Database)
	case "table":
		c.Table.Name, err = readRepeated(j, &d.table.Name)
	case "server":
		c.Origin.Server, err = readRepeated(j, &d.origin.Server)
	case "file":
		c.Origin.File, err = readRepeated(j, &d.origin.File)
	case "gtid":
		c.Origin.GTID, err = readRepeated(j, &d.origin.GTID)
	case "exact":
		c.Origin.Exact, err = j.Bool()
	case "pos":
		c.Origin.Offset, err = j.UInt64()
	case "ts_ns":
		c.Origin.Time, err = readTime(j)
	default:
		err = j.Skip()
	}
	return err
}

func (d *Decoder) typesField(j *jx.Decoder, name []byte) error {
	switch string(name) {
	case "before":
		return d.before.readTypes(j)
	case "after":
		return d.after.readTypes(j)
	}
	return j.Skip()
}

// checkShape refuses a change that would dirty fewer keys than its op promises.
func (d *Decoder) checkShape() error {
	c := d.change
	switch c.Op {
	case cdc.OpUnknown, cdc.OpSchema:
		return nil
	case cdc.OpInsert, cdc.OpUpdate, cdc.OpDelete:
	default:
		return errors.New("op is missing or unknown")
	}
	if c.Table.Name == "" {
		return errors.New("source names no table")
	}
	if d.before.present != (c.Op != cdc.OpInsert) || d.after.present != (c.Op != cdc.OpDelete) {
		return errors.New("before and after do not fit op")
	}
	return nil
}

func (d *Decoder) finishMark() (*cdc.Mark, error) {
	mark := d.mark
	mark.Time = d.change.Origin.Time
	if mark.Time.IsZero() || mark.Partitions < 1 || mark.Watch == nil {
		return nil, errors.New("the mark lacks its time, partitions or watch")
	}
	return &mark, nil
}

func (d *Decoder) names(j *jx.Decoder) ([]string, error) {
	if j.Next() == jx.Null {
		return nil, j.Null()
	}
	raw, err := j.Raw()
	if err != nil {
		return nil, err
	}
	if names, ok := d.lists[string(raw)]; ok {
		return names, nil
	}
	d.inner.ResetBytes(raw)
	names, err := readStrings(&d.inner)
	if err != nil {
		return nil, err
	}
	if d.listBytes += len(raw); d.lists == nil || d.listBytes > maxListBytes {
		d.lists, d.listBytes = map[string][]string{}, len(raw)
	}
	d.lists[string(raw)] = names
	return names, nil
}

func (d *Decoder) readWatch(j *jx.Decoder) (cdc.Watch, error) {
	raw, err := j.Raw()
	if err != nil || bytes.Equal(raw, d.watchJSON) {
		return d.watch, err
	}
	watch := cdc.Watch{}
	d.inner.ResetBytes(raw)
	err = d.inner.Arr(func(j *jx.Decoder) error {
		names, err := readStrings(j)
		if err != nil || len(names) < 2 {
			return errors.New("not a table and its columns")
		}
		watch[cdc.Table{Database: names[0], Name: names[1]}] = append([]string(nil), names[2:]...)
		return nil
	})
	if err == nil {
		d.watch, d.watchJSON = watch, bytes.Clone(raw)
	}
	return watch, err
}

// TableOf returns the table that a message's key names, or the zero Table.
func TableOf(key []byte) cdc.Table {
	var names []string
	err := jx.DecodeBytes(key).Arr(func(j *jx.Decoder) error {
		if len(names) == 2 {
			return j.Skip()
		}
		name, err := j.Str()
		names = append(names, name)
		return err
	})
	if err != nil || len(names) < 2 {
		return cdc.Table{}
	}
	return cdc.Table{Database: names[0], Name: names[1]}
}

func readStrings(j *jx.Decoder) ([]string, error) {
	list := []string{}
	err := j.Arr(func(j *jx.Decoder) error {
		s, err := j.Str()
		list = append(list, s)
		return err
	})
	return list[:len(list):len(list)], err
}

func readOp(j *jx.Decoder) (cdc.Op, error) {
	op, err := j.StrBytes()
	return cdc.Op(op), err
}

func readTime(j *jx.Decoder) (time.Time, error) {
	ns, err := j.Int64()
	return time.Unix(0, ns).UTC(), err
}

// readRepeated reads a string, with no allocation if it equals *last.
func readRepeated(j *jx.Decoder, last *string) (string, error) {
	text, err := j.StrBytes()
	if string(text) != *last {
		*last = string(text)
	}
	return *last, err
}
