package rowdecode

import (
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
)

type watched struct {
	table   cdc.Table
	columns []string
}

// watchList finds watched tables by the names in events.
type watchList struct {
	exact, folded map[cdc.Table]*watched
	foldsCase     bool
}

func newWatchList(watch cdc.Watch, foldsCase bool) watchList {
	l := watchList{exact: map[cdc.Table]*watched{}, folded: map[cdc.Table]*watched{}, foldsCase: foldsCase}
	for table, columns := range watch {
		w := &watched{table: table, columns: slices.Clone(columns)}
		l.exact[table], l.folded[fold(table)] = w, w
	}
	return l
}

func (l *watchList) find(database, name []byte) *watched {
	if w := l.exact[cdc.Table{Database: string(database), Name: string(name)}]; w != nil || !l.foldsCase {
		return w
	}
	return l.folded[fold(cdc.Table{Database: string(database), Name: string(name)})]
}

// spell returns a table's name as the watch spells it.
func (l *watchList) spell(t cdc.Table) cdc.Table {
	if w := l.find([]byte(t.Database), []byte(t.Name)); w != nil {
		return w.table
	}
	return t
}

func fold(t cdc.Table) cdc.Table {
	return cdc.Table{Database: strings.ToLower(t.Database), Name: strings.ToLower(t.Name)}
}
