package translate

import (
	"context"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// Unreadable reports the rows that a message may have changed. The message has what could be read of it.
func (t *Translator) Unreadable(ctx context.Context, topic string, m *envelope.Message, why error, run *Run) error {
	reason := "a Kafka message could not be decoded: " + why.Error()
	name, err := t.holds(ctx, topic)
	if err != nil {
		return err
	}
	if hasRows := m.Before != nil || m.After != nil; hasRows && len(m.Database) > 0 && len(m.Table) > 0 && len(m.SQL) == 0 {
		name = m.TableName()
	}
	return t.missed(ctx, name, reason, m.Time, run)
}

// Lost reports the rows that messages of a topic may have changed. An empty topic stands for any.
func (t *Translator) Lost(ctx context.Context, topic, reason string, run *Run) error {
	name, err := t.holds(ctx, topic)
	if err != nil {
		return err
	}
	return t.missed(ctx, name, reason, time.Now(), run)
}

// missed sweeps a table if it is watched, or all for the zero Table.
func (t *Translator) missed(ctx context.Context, name cdc.Table, reason string, at time.Time, run *Run) error {
	if name == (cdc.Table{}) {
		return t.Gap(ctx, reason, run)
	}
	if entry := t.list.Find(name); entry != nil {
		run.Target.AddUnread()
		run.sweep(entry.Table, reason, cdc.Origin{Server: t.server.ID, Time: at})
	}
	return nil
}

// Needs reports whether a topic may hold changes of a watched table.
func (t *Translator) Needs(ctx context.Context, topic string) (bool, error) {
	name, err := t.holds(ctx, topic)
	return name == cdc.Table{} || t.Watches(name), err
}

// holds returns the one table that a topic holds, or the zero Table. Before any message has shown that, the topic must be named after a
// watched table, the heartbeat's or one that exists. With patterns the last is not enough, since a topic may gather shards under such a name.
func (t *Translator) holds(ctx context.Context, topic string) (cdc.Table, error) {
	name := TableIn(topic)
	if owner, known := t.owners[topic]; known || t.options.Format != envelope.Debezium || name == (cdc.Table{}) {
		return owner, nil
	}
	if t.list.Has(name) || name == t.options.Heartbeat {
		return name, nil
	}
	if _, err := schema.ShowCreate(ctx, t.server.DB, name); err != nil || t.list.HasPatterns() {
		if isUnreadable(err) || schema.IsLocked(err) {
			err = nil
		}
		return cdc.Table{}, err
	}
	return name, nil
}

// TableIn returns the table that one of Debezium's topics is named after, if it is: PREFIX.DATABASE.TABLE.
func TableIn(topic string) cdc.Table {
	parts := strings.Split(topic, ".")
	if len(parts) < 3 {
		return cdc.Table{}
	}
	return cdc.Table{Database: parts[len(parts)-2], Name: parts[len(parts)-1]}
}

// noteOwner learns whether a topic holds only the table that it is named after.
func (t *Translator) noteOwner(topic string, m *envelope.Message) {
	if t.options.Format != envelope.Debezium {
		return
	}
	owner, known := t.owners[topic]
	if !known {
		owner = TableIn(topic)
		t.owners[topic] = owner
	}
	if owner != (cdc.Table{}) && (owner.Name != string(m.Table) || owner.Database != string(m.Database)) {
		t.owners[topic] = cdc.Table{}
	}
}
