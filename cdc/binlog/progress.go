package binlog

import (
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
)

// progress is how far reading has got.
type progress struct {
	// position is where reading would resume. Its GTIDs are kept in gtids, which
	// is nil while they do not describe it.
	position position
	gtids    *logpos.Set
	// read is a place before which no transaction is unread or part read.
	read logpos.Coordinate
	// covered is a time before which no commit is unread, where the log shows one.
	covered time.Time

	// reach, committed and open describe the last transaction that was begun.
	reach     logpos.Coordinate
	committed time.Time
	open      logpos.GTID // zero once it is in gtids
	// xids are the XA commits that the next fence must cover.
	xids []string
	// xa says that the next batch has changes of such a commit, which an earlier batch may have begun.
	xa bool
}

// enter notes that the fence must cover a transaction, which has been read up to at.
func (p *progress) enter(tx *transaction, at logpos.Coordinate) {
	if p.reach = at; !tx.open { // an incident outside any transaction
		return
	}
	p.committed, p.open = tx.origin.Time, tx.gtid
	if tx.gtid.Number == 0 {
		p.gtids = nil
	}
	if tx.committing != "" {
		p.xids, tx.committing, tx.toldXID = append(p.xids, tx.committing), "", true
	}
	p.xa = p.xa || tx.toldXID
}

// finish moves past a transaction that ends at at, in a file begun at created.
func (p *progress) finish(tx *transaction, at logpos.Coordinate, created uint32) {
	p.enter(tx, at)
	if p.gtids != nil {
		p.gtids.Add(tx.gtid)
	}
	p.open, p.covered = logpos.GTID{}, tx.covers
	p.moveTo(at, created)
}

// skip moves past an event between transactions. While the server is still
// searching for a position given by GTIDs, offsets lie before that position.
func (p *progress) skip(at logpos.Coordinate, created uint32) {
	if p.read = at; p.position.File != "" {
		p.moveTo(at, created)
	}
}

// moveTo leaves the position behind if it could not be asked for. The server begins
// a new file straight after the transaction that took this one past 4 GiB.
func (p *progress) moveTo(at logpos.Coordinate, created uint32) {
	if p.read = at; at.Requestable() {
		p.position.File, p.position.Offset, p.position.Created = at.File, at.Offset, created
	}
}

// addEarlier takes in the list of earlier GTIDs with which a file begins. On MySQL, one that
// would add to those already known lists transactions that were never read, and must not hide them.
func (p *progress) addEarlier(earlier *logpos.Set) {
	if p.gtids == nil {
		p.gtids = logpos.NewSet()
	} else if !p.position.MariaDB {
		return
	}
	p.gtids.AddEarlier(earlier)
}

func (p *progress) begun() *logpos.Set {
	if p.gtids == nil || p.open.Number == 0 {
		return p.gtids
	}
	return p.gtids.With(p.open)
}

func (p *progress) snapshot() (*position, fence.Target) {
	resume := new(p.position)
	resume.setGTIDs(p.gtids)
	target := fence.Target{At: p.reach, Committed: p.committed, XIDs: p.xids, XA: p.xa}
	target.GTIDs, target.HasGTIDs = resume.gtids()
	if target.HasGTIDs && p.open.Number != 0 {
		target.GTIDs = p.begun().String()
	}
	return resume, target
}
