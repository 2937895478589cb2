package topics

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

// choice says which topics are read.
type choice struct {
	named, stems []string
	// prefixes are those that Debezium may have been given. implied has its topics for DDL and for the heartbeat.
	prefixes, implied []string
}

func (o *Options) choice() choice {
	var c choice
	for _, name := range o.Topics {
		stem, open := strings.CutSuffix(name, "*")
		if open {
			c.stems = append(c.stems, stem)
		} else {
			c.named = append(c.named, name)
		}
		// Its topics are PREFIX.DATABASE.TABLE, and a prefix may have dots.
		if parts := strings.Split(stem, "."); o.Format == Debezium && len(parts) > 1 {
			c.prefixes = append(c.prefixes, strings.Join(parts[:max(1, len(parts)-2)], "."))
			if open {
				c.prefixes = append(c.prefixes, strings.Join(parts[:len(parts)-1], "."))
			}
		}
	}
	slices.Sort(c.prefixes)
	c.prefixes = slices.Compact(c.prefixes)
	c.implied = slices.Concat(c.prefixes, c.topicsOf(o.Heartbeat))
	return c
}

// topicsOf returns the names that Debezium would give the topics of some tables.
func (c choice) topicsOf(tables ...cdc.Table) (names []string) {
	for _, table := range tables {
		for _, prefix := range c.prefixes {
			if name := prefix + "." + table.String(); table.Database != "" && topicName.MatchString(name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (c choice) has(topic string) bool {
	return slices.Contains(c.named, topic) || slices.Contains(c.implied, topic) ||
		slices.ContainsFunc(c.stems, func(stem string) bool { return strings.HasPrefix(topic, stem) && !strings.HasPrefix(topic, "__") })
}

// layout is what the cluster has of a choice.
type layout struct {
	leaders broker.Leaders
	// others has Debezium's topics that are not chosen, by the table that each is named after. Listed says that it has them all.
	others map[cdc.Table]string
	listed bool
	// hidden has chosen topics that an ACL hides, for the tables that were asked about.
	hidden []string
}

// find asks the cluster. It looks for all others if it is asked to, or has to list every topic anyway, and otherwise for those of some tables.
func (c choice) find(ctx context.Context, client *broker.Client, others bool, tables ...cdc.Table) (found layout, err error) {
	found.leaders = broker.Leaders{}
	var denied []string
	if names := slices.Concat(c.named, c.implied, c.topicsOf(tables...)); len(names) > 0 { // A listing would pass over one that an ACL hides.
		if found.leaders, denied, err = client.Leaders(ctx, slices.Compact(slices.Sorted(slices.Values(names)))); err != nil {
			return found, err
		}
		if at := slices.IndexFunc(denied, func(topic string) bool { return slices.Contains(c.named, topic) }); at >= 0 {
			return found, fmt.Errorf("describe topic %s: %w", denied[at], kafkago.TopicAuthorizationFailed)
		}
	}
	if found.listed = len(c.stems) > 0 || others && len(c.prefixes) > 0; found.listed {
		all, _, err := client.Leaders(ctx, nil)
		if err != nil {
			return found, err
		}
		maps.Copy(found.leaders, all)
	}
	found.others, found.hidden = c.othersAmong(found.leaders), c.hiddenAmong(denied, found.leaders, tables)
	maps.DeleteFunc(found.leaders, func(p broker.Place, _ int32) bool { return !c.has(p.Topic) })
	return found, nil
}

// hiddenAmong passes over a table that has a topic under another prefix, since Kafka also denies names that do not exist.
func (c choice) hiddenAmong(denied []string, leaders broker.Leaders, tables []cdc.Table) (hidden []string) {
	for _, table := range tables {
		names := c.topicsOf(table)
		exists := slices.ContainsFunc(names, func(name string) bool { _, ok := leaders[broker.Place{Topic: name}]; return ok })
		if at := slices.IndexFunc(names, func(name string) bool { return c.has(name) && slices.Contains(denied, name) }); at >= 0 && !exists {
			hidden = append(hidden, names[at])
		}
	}
	return hidden
}

func (c choice) othersAmong(all broker.Leaders) map[cdc.Table]string {
	others := map[cdc.Table]string{}
	for p := range all {
		for _, prefix := range c.prefixes {
			rest, ok := strings.CutPrefix(p.Topic, prefix+".")
			if database, table, named := strings.Cut(rest, "."); ok && named && p.Partition == 0 && !c.has(p.Topic) {
				others[cdc.Table{Database: database, Name: table}] = p.Topic
			}
		}
	}
	return others
}

// missing returns the entries of Options.Topics that no topic answers to.
func (c choice) missing(leaders broker.Leaders) (entries []string) {
	for _, name := range c.named {
		if _, ok := leaders[broker.Place{Topic: name}]; !ok {
			entries = append(entries, name)
		}
	}
	places := leaders.Places()
	for _, stem := range c.stems {
		if !slices.ContainsFunc(places, func(p broker.Place) bool { return strings.HasPrefix(p.Topic, stem) }) {
			entries = append(entries, stem+"*")
		}
	}
	return entries
}

// findSpans is find, and also returns what each chosen partition holds.
func (c choice) findSpans(ctx context.Context, client *broker.Client, others bool) (found layout, spans map[broker.Place]broker.Span, err error) {
	if found, err = c.find(ctx, client, others); err == nil {
		spans, err = client.SpansOf(ctx, found.leaders)
	}
	return found, spans, err
}

// measure is findSpans with all others, and waits out outages.
func (c choice) measure(ctx context.Context, client *broker.Client) (found layout, spans map[broker.Place]broker.Span, err error) {
	err = client.Retry(ctx, func() (err error) {
		found, spans, err = c.findSpans(ctx, client, true)
		return err
	})
	return found, spans, err
}
