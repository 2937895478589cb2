package lane

import "sync/atomic"

// room bounds the memory that one kind of work takes in all lanes together, in units of about 60 bytes.
// One of several lanes may take only most of it, and each has a little more that is its own, so that none leaves the others without.
type room struct {
	shared, most, own int64
	used              atomic.Int64
}

func newRoom(shared int64, lanes int) *room {
	if lanes <= 1 {
		return &room{shared: shared, most: shared}
	}
	return &room{shared: shared, most: shared * 3 / 4, own: shared / int64(2*lanes)}
}

// account is one lane's use of a room.
type account struct {
	*room
	taken atomic.Int64
}

// take reports whether there was room.
func (a *account) take(units int64) bool {
	all, own := a.used.Add(units), a.taken.Add(units)
	if own > a.most || all > a.shared && own > a.own {
		a.free(units)
		return false
	}
	return true
}

func (a *account) free(units int64) {
	a.used.Add(-units)
	a.taken.Add(-units)
}
