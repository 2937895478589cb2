package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/listoffsets"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// Place is one partition of a topic.
type Place struct {
	Topic     string
	Partition int
}

// String names it in messages.
func (p Place) String() string {
	return fmt.Sprintf("partition %d of Kafka topic %s", p.Partition, p.Topic)
}

// Compare orders places by topic, and then by partition.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

// Leaders has the id of the broker that leads each of some partitions, or NoLeader.
type Leaders map[Place]int32

// NoLeader stands for the leader of a partition that is down.
const NoLeader = -1

// Places returns the partitions in order.
func (l Leaders) Places() []Place { return slices.SortedFunc(maps.Keys(l), Place.Compare) }

// exchange is a request that goes to one broker as it is, or to any. kafka-go would
// answer one for metadata from its cache, and split one for offsets into a connection for each partition.
type exchange struct {
	protocol.Message
	version int16
	broker  int32
}

func (e exchange) Broker(protocol.Cluster) (protocol.Broker, error) {
	return protocol.Broker{ID: e.broker}, nil
}

func (exchange) Required(map[protocol.ApiKey]int16) bool { return true }

func (e exchange) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	if err := protocol.WriteRequest(conn, e.version, 0, clientID, e.Message); err != nil {
		return nil, err
	}
	if e.ApiKey() == protocol.Fetch {
		return readFetchResponse(conn)
	}
	_, response, err := protocol.ReadResponse(conn, e.ApiKey(), e.version)
	return wrapped{response}, err
}

// wrapped hides a response from kafka-go, which would take its request to be one of its own.
type wrapped struct{ protocol.Message }

// Brokers have these versions from Kafka 2.1 on. That of fetch is the first that allows zstd.
const metadataVersion, offsetsVersion, fetchVersion = 7, 4, 10

// Leaders asks the cluster for the partitions of some topics, or with nil of all that the user may see.
// It never creates a topic. It passes over those that do not exist, and lists those that an ACL hides.
func (c *Client) Leaders(ctx context.Context, topics []string) (leaders Leaders, denied []string, err error) {
	response, err := roundTrip[*metadata.Response](ctx, c, exchange{&metadata.Request{TopicNames: topics}, metadataVersion, NoLeader})
	if err != nil {
		return nil, nil, fmt.Errorf("list topics: %w", err)
	}
	c.admitted.Store(true)
	leaders = Leaders{}
	for _, t := range response.Topics {
		switch err := codeError(t.ErrorCode); {
		case Denied(err):
			denied = append(denied, t.Name)
		case err != nil && !errors.Is(err, ErrNoTopic):
			return nil, nil, fmt.Errorf("describe topic %s: %w", t.Name, err)
		}
		for _, p := range t.Partitions {
			leaders[Place{t.Name, int(p.PartitionIndex)}] = p.LeaderID
		}
	}
	return leaders, denied, nil
}

// OffsetsOf returns for each partition the offset of its first record stamped at or after
// a time in Unix milliseconds, or -1 if there is none. It makes one request of each leader.
func (c *Client) OffsetsOf(ctx context.Context, at int64, leaders Leaders) (map[Place]int64, error) {
	requests := map[int32]*listoffsets.Request{}
	for _, p := range leaders.Places() {
		if leaders[p] == NoLeader {
			return nil, fmt.Errorf("list the offsets of %s: %w", p, kafkago.LeaderNotAvailable)
		}
		r := cmp.Or(requests[leaders[p]], &listoffsets.Request{ReplicaID: -1})
		if n := len(r.Topics); n == 0 || r.Topics[n-1].Topic != p.Topic {
			r.Topics = append(r.Topics, listoffsets.RequestTopic{Topic: p.Topic})
		}
		t := &r.Topics[len(r.Topics)-1]
		t.Partitions = append(t.Partitions, listoffsets.RequestPartition{Partition: int32(p.Partition), CurrentLeaderEpoch: -1, Timestamp: at})
		requests[leaders[p]] = r
	}
	offsets := make(map[Place]int64, len(leaders))
	for leader, request := range requests {
		response, err := roundTrip[*listoffsets.Response](ctx, c, exchange{request, offsetsVersion, leader})
		if err != nil {
			return nil, fmt.Errorf("list the offsets of topic %s: %w", request.Topics[0].Topic, err)
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				place := Place{t.Topic, int(p.Partition)}
				if err := codeError(p.ErrorCode); err != nil {
					return nil, fmt.Errorf("list the offsets of %s: %w", place, err)
				}
				offsets[place] = p.Offset
			}
		}
	}
	return offsets, nil
}

// Span is the offsets that a partition holds: from Start up to, but not including, End.
type Span struct{ Start, End int64 }

// SpansOf returns what each of the partitions holds.
func (c *Client) SpansOf(ctx context.Context, leaders Leaders) (map[Place]Span, error) {
	starts, err := c.OffsetsOf(ctx, Start, leaders)
	if err != nil {
		return nil, err
	}
	ends, err := c.OffsetsOf(ctx, End, leaders)
	if err != nil {
		return nil, err
	}
	spans := make(map[Place]Span, len(leaders))
	for p := range leaders {
		spans[p] = Span{Start: starts[p], End: ends[p]}
	}
	return spans, nil
}

// The times that stand for the two ends of a partition.
const (
	Start = kafkago.FirstOffset
	End   = kafkago.LastOffset
)

// Offsets is OffsetsOf for partitions of one of the client's topics.
func (c *Client) Offsets(ctx context.Context, topic string, at int64, partitions ...int) (map[int]int64, error) {
	return inTopic(ctx, c, topic, partitions, func(leaders Leaders) (map[Place]int64, error) { return c.OffsetsOf(ctx, at, leaders) })
}

// Spans is SpansOf for partitions of one of the client's topics.
func (c *Client) Spans(ctx context.Context, topic string, partitions ...int) (map[int]Span, error) {
	return inTopic(ctx, c, topic, partitions, func(leaders Leaders) (map[Place]Span, error) { return c.SpansOf(ctx, leaders) })
}

// inTopic asks the leaders of some partitions, as of the last update of the metadata.
func inTopic[T any](ctx context.Context, c *Client, topic string, partitions []int, ask func(Leaders) (map[Place]T, error)) (map[int]T, error) {
	all, err := c.Partitions(ctx, topic)
	if err != nil {
		return nil, err
	}
	leaders := Leaders{}
	for _, p := range partitions {
		if p >= len(all) {
			return nil, fmt.Errorf("find %s: %w", Place{topic, p}, ErrNoTopic)
		}
		leaders[Place{topic, p}] = all[p].LeaderID
	}
	answers, err := ask(leaders)
	return byPartition(answers), err
}

func byPartition[T any](all map[Place]T) map[int]T {
	found := make(map[int]T, len(all))
	for p, value := range all {
		found[p.Partition] = value
	}
	return found
}
