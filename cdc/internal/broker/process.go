package broker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

// started tells this process from an earlier one with the same id, as in a restarted container.
var started = time.Now().UnixMilli()

// process identifies the process behind a member of a group. It is the member's client id.
type process struct {
	pid     int
	started int64
	host    string
}

const processFormat = clientID + "-%d-%d-%s"

func thisProcess() process {
	host, _ := os.Hostname() // with no name, no member is taken for a neighbour
	return process{pid: os.Getpid(), started: started, host: host}
}

func (p process) String() string { return fmt.Sprintf(processFormat, p.pid, p.started, p.host) }

// outlived reports whether a client id is that of a process that ran on p's host and has ended.
func (p process) outlived(id string) bool {
	var other process
	if _, err := fmt.Sscanf(id, processFormat, &other.pid, &other.started, &other.host); err != nil || other.host != p.host || other.pid <= 0 {
		return false
	}
	if other.pid == p.pid {
		return other.started != p.started
	}
	found, err := os.FindProcess(other.pid)
	if err != nil {
		return true
	}
	defer func() { _ = found.Release() }()
	return errors.Is(found.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// EvictDead removes from a group the members that crashed on this host, so
// that their partitions move without a wait for their sessions to time out. A
// mistake costs a rebalance: a living member joins again.
func (c *Client) EvictDead(ctx context.Context, group string) (evicted int, err error) {
	found, err := c.Group(ctx, group)
	if err != nil {
		return 0, err
	}
	for _, member := range found.Members {
		if !thisProcess().outlived(member.ClientID) {
			continue
		}
		request := &kafkago.LeaveGroupRequest{GroupID: group, Members: []kafkago.LeaveGroupRequestMember{{ID: member.MemberID}}}
		response, err := c.api.LeaveGroup(ctx, request)
		if err == nil {
			err = response.Error
		}
		if err != nil {
			return evicted, err
		}
		evicted++
	}
	return evicted, nil
}
