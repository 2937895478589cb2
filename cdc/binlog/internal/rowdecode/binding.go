package rowdecode

import (
	"context"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
)

// binding says whose the rows of a table map are, and how to read them.
type binding struct {
	event  *replication.TableMapEvent
	table  cdc.Table
	layout *layout
}

// bindings spares a table map that comes again its lookups by name. It has the latest map of each table at most.
type bindings struct {
	byID map[uint64]binding
	// version is the watch list's, with which the spelling of a name may change.
	version int
}

// bound returns the binding of this very event, or the zero binding.
func (d *Decoder) bound(m *replication.TableMapEvent) binding {
	if b := d.bindings.byID[m.TableID]; b.event == m && d.bindings.version == d.watch.Version() {
		return b
	}
	return binding{}
}

// bind returns the zero binding if the table is not watched. With an error it gives only the table.
func (d *Decoder) bind(ctx context.Context, m *replication.TableMapEvent, at position) (binding, error) {
	if b := d.bound(m); b.layout != nil {
		return b, nil
	}
	w, version := d.watch.FindBytes(m.Schema, m.Table), d.watch.Version()
	if w == nil {
		return binding{}, nil
	}
	l, err := d.layoutOf(ctx, w, m, at)
	if err != nil {
		return binding{table: w.Table}, err
	}
	if d.bindings.byID == nil || d.bindings.version != version {
		d.bindings = bindings{map[uint64]binding{}, version}
	}
	b := binding{m, w.Table, l}
	d.bindings.byID[m.TableID] = b
	return b, nil
}

func (d *Decoder) unbind() { d.bindings.byID = nil }
