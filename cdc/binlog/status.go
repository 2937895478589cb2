package binlog

import (
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
)

// Fence names a way of waiting until a change is readable on a server.
type Fence = reader.Fence

// The fences. All but FenceDelay are exact.
const (
	// FenceGTID waits for the server to have executed the transaction's GTID.
	FenceGTID Fence = fence.GTID
	// FenceCommits waits out the commits under way, on MySQL without GTIDs.
	FenceCommits Fence = fence.Commits
	// FenceSnapshot waits for MariaDB's snapshot position.
	FenceSnapshot Fence = fence.Snapshot
	// FencePosition waits for a replica without GTIDs to reach the source's position.
	FencePosition Fence = fence.Position
	// FenceDelay waits a fixed time, where no barrier works. A slower commit gets past it.
	FenceDelay Fence = fence.Delay
)

// Status is what a [Reader] is doing: whether it reads or stands by, its fence, its position and its last mark.
type Status = reader.Status

// ReplicaStatus describes the fence on one replica.
type ReplicaStatus = reader.ReplicaStatus
