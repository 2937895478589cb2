package broker

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

// ErrOutOfRange is wrapped by the error for an offset that a partition does not hold.
const ErrOutOfRange = kafkago.OffsetOutOfRange

// fetchWait is how long a fetch waits for a first record. It returns as soon as there is one.
const fetchWait = 500 * time.Millisecond

// Page is what one fetch returned.
type Page struct {
	// Batches is for a records.Scanner. It may begin before the offset asked for.
	Batches []byte
	// End is the offset after the partition's last record.
	End int64
	// Err is set if the partition could not be read.
	Err error
}

// Fetch reads up to maxBytes from a partition of one of the client's topics, or one batch if that is larger.
func (c *Client) Fetch(ctx context.Context, topic string, partition int, offset int64, maxBytes int32) (Page, error) {
	place := Place{topic, partition}
	pages, err := inTopic(ctx, c, topic, []int{partition}, func(leaders Leaders) (map[Place]Page, error) {
		return c.FetchFrom(ctx, leaders[place], []Want{{place, offset}}, maxBytes)
	})
	if err = cmp.Or(err, pages[partition].Err); err != nil {
		return Page{}, fmt.Errorf("read partition %d of topic %s: %w", partition, topic, err)
	}
	return pages[partition], nil
}

// Want is an offset to fetch from.
type Want struct {
	Place
	Offset int64
}

// FetchFrom reads up to maxBytes from partitions that one broker leads, or one batch if that is larger.
// The broker fills its answer in the order of wants.
func (c *Client) FetchFrom(ctx context.Context, leader int32, wants []Want, maxBytes int32) (map[Place]Page, error) {
	if leader == NoLeader {
		return nil, kafkago.LeaderNotAvailable
	}
	request := &fetch.Request{ReplicaID: -1, MaxWaitTime: int32(fetchWait.Milliseconds()), MinBytes: 1, MaxBytes: maxBytes, SessionEpoch: -1}
	for _, w := range wants {
		request.Topics = append(request.Topics, fetch.RequestTopic{Topic: w.Topic, Partitions: []fetch.RequestPartition{{
			Partition: int32(w.Partition), CurrentLeaderEpoch: -1, FetchOffset: w.Offset, LogStartOffset: -1, PartitionMaxBytes: maxBytes,
		}}})
	}
	response, err := roundTrip[*fetchResponse](ctx, c, exchange{request, fetchVersion, leader})
	if err != nil {
		return nil, err
	}
	return response.pages()
}

// fetchResponse is one that kafka-go leaves undecoded; package records says why.
type fetchResponse struct {
	rest  []byte
	short bool
}

func readFetchResponse(conn io.Reader) (*fetchResponse, error) {
	var size [4]byte
	if _, err := io.ReadFull(conn, size[:]); err != nil {
		return nil, err
	}
	response := &fetchResponse{rest: make([]byte, binary.BigEndian.Uint32(size[:]))}
	_, err := io.ReadFull(conn, response.rest)
	return response, err
}

func (*fetchResponse) ApiKey() protocol.ApiKey { return protocol.Fetch } //nolint:revive // kafka-go names the method

func (r *fetchResponse) pages() (map[Place]Page, error) {
	r.take(4 + 4) // correlation id, throttle time
	if err := codeError(int16(r.int(2))); err != nil {
		return nil, err
	}
	r.take(4) // session id
	pages := map[Place]Page{}
	for topics := r.int(4); topics > 0 && !r.short; topics-- {
		topic := string(r.take(r.int(2)))
		for partitions := r.int(4); partitions > 0 && !r.short; partitions-- {
			partition, code, end := r.int(4), r.int(2), r.int(8)
			r.take(8 + 8)         // last stable offset, start offset
			r.take(16 * r.int(4)) // aborted transactions
			pages[Place{topic, int(partition)}] = Page{Batches: r.take(r.int(4)), End: end, Err: codeError(int16(code))}
		}
	}
	if r.short || len(pages) == 0 { // A broker that is throttling this client answers with no partition at all.
		return nil, kafkago.ThrottlingQuotaExceeded
	}
	return pages, nil
}

// take returns the next n bytes, or none for the length -1.
func (r *fetchResponse) take(n int64) []byte {
	if r.short = r.short || n > int64(len(r.rest)); r.short || n < 0 {
		return nil
	}
	field := r.rest[:n]
	r.rest = r.rest[n:]
	return field
}

// int reads a signed big-endian integer.
func (r *fetchResponse) int(size int64) (n int64) {
	for _, b := range r.take(size) {
		n = n<<8 | int64(b)
	}
	unused := 64 - 8*size
	return n << unused >> unused
}
