package kafka

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

// Info describes the topics and the consumer group.
type Info struct {
	// Changes, Position and DeadLetters describe Topic, Topic.position and Topic.dead.
	Changes, Position, DeadLetters TopicInfo

	// Backlog holds, for each partition of Changes, the messages after the group's committed offset.
	Backlog []int64
	// GroupState is Kafka's word for it, such as "Stable", or "Empty" or "Dead" with no members.
	GroupState string
	Members    []MemberInfo
}

// TopicInfo describes a topic. It has no Partitions if the topic does not exist or an ACL hides it.
type TopicInfo struct {
	Name       string
	Partitions []PartitionInfo
	// Denied says that an ACL hides the topic.
	Denied bool
	// Settings is nil if an ACL hides them.
	Settings *TopicSettings
}

// Messages returns how many offsets the topic's partitions span.
func (t TopicInfo) Messages() (n int64) {
	for _, p := range t.Partitions {
		n += p.End - p.Start
	}
	return n
}

// TopicSettings holds the settings of a topic that matter to rebuilder.
type TopicSettings struct {
	// Retention and RetentionBytes are negative where there is no limit.
	Retention      time.Duration
	RetentionBytes int64
	// Compacted is right for the position's topic only.
	Compacted                  bool
	MinInSync, MaxMessageBytes int
}

// PartitionInfo describes a partition.
type PartitionInfo struct {
	// Leader is a broker's id, or -1 if the partition is down. Start and End are then 0.
	Leader int
	// Replicas and InSync count brokers.
	Replicas, InSync int
	// Start is the earliest offset kept, and End the one that the next message will get.
	Start, End int64
}

// MemberInfo describes a worker in the consumer group.
type MemberInfo struct {
	// Client names the worker's process and host. Address is where the broker sees it connect from.
	Client, Address string
	Partitions      []int
}

// Inspect looks at the topics and the group. It changes nothing, and does not wait out an outage.
func Inspect(ctx context.Context, o Options) (Info, error) {
	o, err := o.resolve()
	if err != nil {
		return Info{}, err
	}
	client := o.connect()
	defer client.Close()
	var info Info
	if err := broker.RetryTransient(ctx, func() error { return info.inspect(ctx, client, o) }); err != nil {
		return info, client.Explain(err)
	}
	return info, nil
}

func (i *Info) inspect(ctx context.Context, client *broker.Client, o Options) error {
	*i = Info{
		Changes:     TopicInfo{Name: o.Topic},
		Position:    TopicInfo{Name: o.positionTopic().Name},
		DeadLetters: TopicInfo{Name: o.deadTopic().Name},
	}
	for _, topic := range []*TopicInfo{&i.Changes, &i.Position, &i.DeadLetters} {
		if err := topic.inspect(ctx, client); err != nil {
			return err
		}
	}
	return i.inspectGroup(ctx, client, o.Group)
}

func (t *TopicInfo) inspect(ctx context.Context, client *broker.Client) error {
	partitions, err := client.Partitions(ctx, t.Name)
	if t.Denied = broker.Denied(err); t.Denied || errors.Is(err, broker.ErrNoTopic) {
		return nil
	}
	if err != nil {
		return err
	}
	led := slices.DeleteFunc(sequence(len(partitions)), func(p int) bool { return partitions[p].LeaderID < 0 })
	spans, err := client.Spans(ctx, t.Name, led...)
	if err != nil {
		return err
	}
	for p, found := range partitions {
		t.Partitions = append(t.Partitions, PartitionInfo{
			Leader: int(found.LeaderID), Replicas: len(found.ReplicaNodes), InSync: len(found.IsrNodes),
			Start: spans[p].Start, End: spans[p].End,
		})
	}
	s, err := client.Settings(ctx, t.Name)
	if s.Known {
		if !s.Expires {
			s.Retention, s.RetentionBytes = -1, -1
		}
		t.Settings = &TopicSettings{
			Retention: s.Retention, RetentionBytes: s.RetentionBytes, Compacted: s.Compacted,
			MinInSync: s.MinInSync, MaxMessageBytes: s.MaxMessageBytes,
		}
	}
	return err
}

func (i *Info) inspectGroup(ctx context.Context, client *broker.Client, group string) error {
	found, err := client.Group(ctx, group)
	if err != nil {
		return err
	}
	i.GroupState = found.GroupState
	for _, m := range found.Members {
		member := MemberInfo{Client: m.ClientID, Address: strings.TrimPrefix(m.ClientHost, "/")}
		for _, topic := range m.MemberAssignments.Topics {
			if topic.Topic == i.Changes.Name {
				member.Partitions = topic.Partitions
			}
		}
		i.Members = append(i.Members, member)
	}
	if len(i.Changes.Partitions) == 0 {
		return nil
	}
	commits, err := client.Committed(ctx, group, i.Changes.Name, sequence(len(i.Changes.Partitions))...)
	if err != nil {
		return err
	}
	for p, partition := range i.Changes.Partitions {
		i.Backlog = append(i.Backlog, max(0, partition.End-max(partition.Start, commits[p].Offset)))
	}
	return nil
}
