package state

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
)

// Partition is one of a server's stream.
type Partition struct {
	// Server is that server's id. It is empty for the one of a deployment that has, or had, no list.
	Server string
	Number int
}

// stream is how far one server's changes have come for a rule.
type stream struct {
	// born is when they began to flow for it.
	born       time.Time
	partitions int
	marks      map[int]mark
	uncovered  map[int]bool
	// unproven has the partitions whose last mark was.
	unproven map[int]bool
	indexing map[int]Indexing
	doubts   []cdc.Doubt
}

// mark is a partition's last mark, and the version of the rule in the worker that applied it.
// That is zero while the partition has delivered no mark that covers the rule.
type mark struct {
	time time.Time
	by   Fingerprint
}

// noVersion is stored for each part of a zero Fingerprint.
const noVersion = "-"

// unprovenOnly ends the field "uncovered" of a partition whose mark is unproven. An earlier release then leaves the watermark unknown too.
const unprovenOnly = "unproven"

// Unproven reports whether the watermark is unknown because a server's marks are.
func (s Status) Unproven() bool {
	return slices.ContainsFunc(s.servers.IDs, s.UnprovenOn)
}

// UnprovenOn is Unproven for the server with an id.
func (s Status) UnprovenOn(server string) bool {
	return s.streams[server] != nil && len(s.streams[server].unproven) > 0
}

// stream returns that of a server, which it adds if need be.
func (s *Status) stream(server string) *stream {
	if s.streams[server] == nil {
		s.streams[server] = &stream{marks: map[int]mark{}, uncovered: map[int]bool{}, unproven: map[int]bool{}, indexing: map[int]Indexing{}}
	}
	return s.streams[server]
}

// StreamOf returns the oldest mark of the server with an id. It is zero unless every partition has one from the rule as it is now.
func (s Status) StreamOf(server string) time.Time {
	from := s.streams[server]
	if from == nil || from.partitions == 0 {
		return unknown
	}
	oldest := from.marks[0].time
	for partition := range from.partitions {
		m := from.marks[partition]
		if m.by.Identity != s.Fingerprint.Identity || from.uncovered[partition] {
			return unknown
		}
		oldest = earlier(oldest, m.time)
	}
	return oldest
}

// ActiveOn returns when the changes of the server with an id began to flow for the rule, by its clock, or zero if they have not.
func (s Status) ActiveOn(server string) time.Time {
	if from := s.streams[server]; from != nil && from.partitions > 0 {
		return from.born
	}
	return unknown
}

// serverPrefix begins the fields of a server that has an id. An earlier release leaves them alone.
const serverPrefix = "server:"

func streamPrefix(server string) string {
	if server == "" {
		return ""
	}
	return serverPrefix + server + ":"
}

func (s *Status) decodeStreams(f fields) {
	for name, value := range f {
		server := ""
		if rest, ok := strings.CutPrefix(name, serverPrefix); ok {
			server, name, _ = strings.Cut(rest, ":")
		}
		field, number, _ := strings.Cut(name, ":")
		switch field {
		case "partitions":
			s.stream(server).partitions, _ = strconv.Atoi(value)
		case "doubts":
			s.stream(server)
		case "uncovered":
			partition, _ := strconv.Atoi(number)
			from := s.stream(server)
			if value != unprovenOnly {
				from.uncovered[partition], s.Uncovered = true, true
			}
			if strings.HasSuffix(value, unprovenOnly) {
				from.unproven[partition] = true
			}
		case "index":
			partition, _ := strconv.Atoi(number)
			s.stream(server).indexing[partition] = Indexing(value)
		case "mark":
			partition, _ := strconv.Atoi(number)
			m := decodeMark(value)
			s.stream(server).marks[partition], s.Disputed = m, s.Disputed || m.by != Fingerprint{} && m.by.Identity != s.Fingerprint.Identity
		}
	}
	for server, from := range s.streams {
		prefix := streamPrefix(server)
		from.born, from.doubts = cmp.Or(f.time(prefix+"joined"), s.ActiveSince), decodeDoubts(f[prefix+"doubts"], from.marks[0].time)
	}
}

func decodeMark(text string) mark {
	at, version, _ := strings.Cut(text, " ")
	m := mark{time: parseMillis(at)}
	if values, identity, _ := strings.Cut(version, " "); values != noVersion {
		m.by = Fingerprint{values, identity}
	}
	return m
}

func (s *Status) encodeStreams(f fields) {
	for server, from := range s.streams {
		prefix := streamPrefix(server)
		if !from.born.Equal(s.ActiveSince) {
			f.set(prefix+"joined", millis(from.born))
		}
		f.set(prefix+"doubts", encodeDoubts(from.doubts, from.marks[0].time))
		f.set(prefix+"partitions", strconv.Itoa(from.partitions))
		for partition, m := range from.marks {
			f[prefix+"mark:"+strconv.Itoa(partition)] = millis(m.time) + " " + cmp.Or(m.by.Values, noVersion) + " " + cmp.Or(m.by.Identity, noVersion)
		}
		for partition := range from.uncovered {
			f[prefix+"uncovered:"+strconv.Itoa(partition)] = "1"
		}
		for partition := range from.unproven {
			f[prefix+"uncovered:"+strconv.Itoa(partition)] += unprovenOnly
		}
		for partition, state := range from.indexing {
			f.set(prefix+"index:"+strconv.Itoa(partition), string(state))
		}
	}
}
