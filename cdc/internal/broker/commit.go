package broker

import (
	"context"
	"fmt"

	kafkago "github.com/segmentio/kafka-go"
)

// Commit is a group's place in a partition, and metadata that is stored with it.
type Commit struct {
	Offset   int64
	Metadata string
}

// Commit stores places. The broker refuses them once a later generation has begun.
func (g *Generation) Commit(ctx context.Context, commits map[int]Commit) error {
	placed := map[Place]Commit{}
	for p, commit := range commits {
		placed[Place{g.topic, p}] = commit
	}
	return g.client.commit(ctx, &kafkago.OffsetCommitRequest{GroupID: g.inner.GroupID, GenerationID: int(g.inner.ID), MemberID: g.inner.MemberID}, placed)
}

// Commit stores places for a group that has no members.
func (c *Client) Commit(ctx context.Context, group string, commits map[Place]Commit) error {
	return c.commit(ctx, &kafkago.OffsetCommitRequest{GroupID: group, GenerationID: -1}, commits)
}

func (c *Client) commit(ctx context.Context, request *kafkago.OffsetCommitRequest, commits map[Place]Commit) error {
	request.Topics = map[string][]kafkago.OffsetCommit{}
	for p, commit := range commits {
		request.Topics[p.Topic] = append(request.Topics[p.Topic], kafkago.OffsetCommit{Partition: p.Partition, Offset: commit.Offset, Metadata: commit.Metadata})
	}
	response, err := c.api.OffsetCommit(ctx, request)
	if err != nil {
		return err
	}
	for topic, results := range response.Topics {
		for _, result := range results {
			if result.Error != nil {
				return fmt.Errorf("commit the offset of group %s in topic %s: %w", request.GroupID, topic, result.Error)
			}
		}
	}
	return nil
}

// Committed returns a group's places in those of the partitions where it has one.
func (c *Client) Committed(ctx context.Context, group, topic string, partitions ...int) (map[int]Commit, error) {
	commits, err := c.committed(ctx, group, map[string][]int{topic: partitions})
	return byPartition(commits), err
}

// AllCommitted returns a group's places in all topics.
func (c *Client) AllCommitted(ctx context.Context, group string) (map[Place]Commit, error) {
	return c.committed(ctx, group, nil)
}

func (c *Client) committed(ctx context.Context, group string, topics map[string][]int) (map[Place]Commit, error) {
	response, err := c.api.OffsetFetch(ctx, &kafkago.OffsetFetchRequest{GroupID: group, Topics: topics})
	if err == nil {
		err = response.Error
	}
	if err != nil {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	commits := map[Place]Commit{}
	for topic, partitions := range response.Topics {
		for _, found := range partitions {
			if found.Error != nil {
				return nil, fmt.Errorf("read the offsets of group %s: %w", group, found.Error)
			}
			if found.CommittedOffset >= 0 {
				commits[Place{topic, found.Partition}] = Commit{Offset: found.CommittedOffset, Metadata: found.Metadata}
			}
		}
	}
	return commits, nil
}
