package testenv

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const proxyUser, shardDown = "proxy", "ERR redis temporary failure"

// session is one client of a [ShardProxy]. It has a connection to each shard. As in a cluster, a pipeline keeps its order only within a shard.
type session struct {
	*ShardProxy
	links []*shardLink
	// hello is the client's HELLO, which each new link repeats.
	hello []string
}

type shardLink struct {
	net.Conn
	replies *bufio.Reader
	target  *string
}

func (p *ShardProxy) serve(ctx context.Context, client net.Conn) {
	s := &session{ShardProxy: p, links: make([]*shardLink, len(p.targets))}
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	defer client.Close()
	defer func() {
		for shard := range s.links {
			s.drop(shard)
		}
	}()
	in, out := bufio.NewReaderSize(client, 64<<10), bufio.NewWriter(client)
	var pipeline []routed
	pass := func() {
		for _, reply := range s.sendAll(pipeline) {
			_, _ = out.WriteString(reply.raw) // Flush has the error.
		}
		pipeline = nil
	}
	for {
		request, err := readValue(in)
		if err != nil || len(request.items) == 0 {
			return
		}
		var command []string
		for _, item := range request.items {
			command = append(command, item.text)
		}
		command[0] = strings.ToUpper(command[0])
		if s.isPlain(command) {
			pipeline = append(pipeline, routed{s.ShardOf(keysOf(command)[0]), command})
		} else {
			pass()
			_, _ = out.WriteString(s.answer(command))
		}
		if in.Buffered() == 0 || len(pipeline) >= longestPipeline {
			if pass(); out.Flush() != nil {
				return
			}
		}
	}
}

const longestPipeline = 1000

// routed is a command for one shard.
type routed struct {
	shard   int
	command []string
}

// isPlain reports whether a command only needs passing on to the shard of its keys.
func (s *session) isPlain(command []string) bool {
	sharding, keys, name := s.sharding.Load(), keysOf(command), command[0]
	return len(keys) > 0 && name != "SCAN" && !sharding.ChecksScripts && !slices.Contains(sharding.Withheld, name) &&
		s.targets[s.ShardOf(keys[0])].Load() != nil && sharding.inOneSlot(keys)
}

func (p *Sharding) inOneSlot(keys []string) bool {
	slot := p.slot(keys[0])
	return !slices.ContainsFunc(keys[1:], func(key string) bool { return p.slot(key) != slot })
}

// forEachKey sends a command once for each of some keys.
func (s *session) forEachKey(name string, keys []string) []value {
	commands := make([]routed, len(keys))
	for i, key := range keys {
		commands[i] = routed{s.ShardOf(key), []string{name, key}}
	}
	return s.sendAll(commands)
}

func errorReply(text string) string { return "-" + text + "\r\n" }
func bulk(text string) string       { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

func (s *session) answer(command []string) string {
	sharding := s.sharding.Load()
	switch name := command[0]; {
	case slices.Contains(sharding.Withheld, name):
		return errorReply("ERR unknown command '" + name + "'")
	case name == "INFO" && sharding.Info != "":
		return bulk(sharding.Info)
	case name == "CLUSTER" && sharding.OneMaster && strings.EqualFold(command[1], "SLOTS"):
		host, port, _ := net.SplitHostPort(s.Addr)
		return fmt.Sprintf("*1\r\n*3\r\n:0\r\n:%d\r\n*3\r\n%s:%s\r\n%s", slotCount-1, bulk(host), port, bulk("proxy"))
	case name == "HELLO":
		s.hello = command
		for shard := range s.links {
			s.drop(shard)
		}
	case name == "SCAN":
		return s.scan(command)
	case name == "DBSIZE":
		return sum(len(s.links), func(shard int) value { return s.send(shard, command) })
	}
	return s.route(sharding, command)
}

// callWithVariable matches a call whose command is not a literal, or whose key is a bare name.
var callWithVariable = regexp.MustCompile(`redis\.p?call\((\w|'\w+', [a-z])`)

func (s *session) route(sharding *Sharding, command []string) string {
	keys, name := keysOf(command), command[0]
	switch {
	case name == "EVAL" && sharding.ChecksScripts && callWithVariable.MatchString(command[1]):
		return errorReply("ERR bad lua script for redis cluster, all the keys that the script uses should be passed using the KEYS array")
	case len(keys) == 0 && strings.HasPrefix(name, "EVAL") && sharding.Keyless != "":
		return errorReply(sharding.Keyless)
	case len(keys) == 0:
		return s.send(0, command).raw
	case s.targets[s.ShardOf(keys[0])].Load() == nil:
		return s.refuse(keys[0], shardDown)
	case sharding.CrossSlot == "" || sharding.inOneSlot(keys):
		return s.send(s.ShardOf(keys[0]), command).raw
	case sharding.Splits && name == "MGET":
		reply := fmt.Sprintf("*%d\r\n", len(keys))
		for _, got := range s.forEachKey("GET", keys) {
			reply += got.raw
		}
		return reply
	case sharding.Splits && slices.Contains(counting, name):
		counts := s.forEachKey(name, keys)
		return sum(len(counts), func(i int) value { return counts[i] })
	}
	return s.refuse(keys[0], sharding.CrossSlot)
}

func (s *session) refuse(key, why string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused = append(s.refused, key)
	return errorReply(why)
}

var (
	counting = []string{"UNLINK", "DEL", "EXISTS", "TOUCH"}
	keyless  = []string{"PING", "HELLO", "INFO", "TIME", "CLIENT", "COMMAND", "CONFIG", "ACL", "CLUSTER", "SLOWLOG", "PUBLISH", "SUBSCRIBE"}
)

func keysOf(command []string) []string {
	switch name := command[0]; {
	case slices.Contains(keyless, name) || len(command) < 2:
		return nil
	case name == "EVAL" || name == "EVALSHA":
		count, _ := strconv.Atoi(command[2])
		return command[3 : 3+count]
	case name == "MGET" || name == "RENAME" || slices.Contains(counting, name):
		return command[1:]
	case name == "OBJECT" || name == "MEMORY":
		return command[2:3]
	}
	return command[1:2]
}

func sum(count int, ask func(i int) value) string {
	total := 0
	for i := range count {
		reply := ask(i)
		n, err := strconv.Atoi(reply.text)
		if err != nil {
			return reply.raw
		}
		total += n
	}
	return fmt.Sprintf(":%d\r\n", total)
}

// scan goes through one shard after another. A cursor is that of a shard, times their number, plus the shard's place.
func (s *session) scan(command []string) string {
	cursor, _ := strconv.Atoi(command[1])
	shard := cursor % len(s.links)
	page := s.send(shard, append([]string{"SCAN", strconv.Itoa(cursor / len(s.links))}, command[2:]...))
	if len(page.items) != 2 {
		return page.raw
	}
	if cursor, _ = strconv.Atoi(page.items[0].text); cursor == 0 {
		shard = (shard + 1) % len(s.links)
	}
	return "*2\r\n" + bulk(strconv.Itoa(cursor*len(s.links)+shard)) + page.items[1].raw
}

func (s *session) send(shard int, command []string) value {
	return s.sendAll([]routed{{shard, command}})[0]
}

// sendAll writes to every shard before it reads from any.
func (s *session) sendAll(commands []routed) []value {
	requests := make([][]byte, len(s.links))
	for _, c := range commands {
		requests[c.shard] = appendRequest(requests[c.shard], c.command)
	}
	for shard, request := range requests {
		if request == nil {
			continue
		}
		link, err := s.link(shard)
		if err == nil {
			_, err = link.Write(request)
		}
		if err != nil {
			s.drop(shard)
		}
	}
	replies := make([]value, len(commands))
	for i, c := range commands {
		err := net.ErrClosed
		if link := s.links[c.shard]; link != nil {
			replies[i], err = link.reply()
		}
		if err != nil {
			s.drop(c.shard)
			replies[i] = value{raw: errorReply(shardDown)}
		}
	}
	return replies
}

func (s *session) link(shard int) (*shardLink, error) {
	target := s.targets[shard].Load()
	if target == nil {
		return nil, errors.New("the shard is down")
	}
	if link := s.links[shard]; link != nil && link.target == target {
		return link, nil
	}
	s.drop(shard)
	conn, err := net.DialTimeout("tcp", *target, deadline)
	if err != nil {
		return nil, err
	}
	link := &shardLink{conn, bufio.NewReader(conn), target}
	s.links[shard] = link
	if err = link.call("AUTH", proxyUser, "any"); err == nil && s.hello != nil {
		err = link.call(s.hello...)
	}
	return link, err
}

func (s *session) drop(shard int) {
	if link := s.links[shard]; link != nil {
		_ = link.Close()
		s.links[shard] = nil
	}
}

func appendRequest(request []byte, command []string) []byte {
	request = fmt.Appendf(request, "*%d\r\n", len(command))
	for _, word := range command {
		request = append(request, bulk(word)...)
	}
	return request
}

func (l *shardLink) call(command ...string) error {
	_, err := l.Write(appendRequest(nil, command))
	if err == nil {
		_, err = l.reply()
	}
	return err
}

// reply returns the next one. Its raw form begins with the notices that came before it.
func (l *shardLink) reply() (reply value, err error) {
	for notices := ""; err == nil; notices = reply.raw {
		reply, err = readValue(l.replies)
		notice := strings.HasPrefix(reply.raw, ">") && reply.items[0].text == "invalidate"
		if reply.raw = notices + reply.raw; !notice {
			break
		}
	}
	return reply, err
}

// value is one of RESP2 or RESP3: as it was sent, and its text or its items.
type value struct {
	raw, text string
	items     []value
}

func readValue(in *bufio.Reader) (value, error) {
	line, err := in.ReadString('\n')
	if err != nil {
		return value{}, err
	}
	v := value{raw: line, text: strings.TrimSpace(line[1:])}
	size, _ := strconv.Atoi(v.text)
	switch kind := line[0]; {
	case size >= 0 && (kind == '$' || kind == '=' || kind == '!'):
		body := make([]byte, size+2)
		_, err = io.ReadFull(in, body)
		v.raw, v.text = line+string(body), string(body[:size])
	case kind == '*' || kind == '~' || kind == '>' || kind == '%':
		if kind == '%' {
			size *= 2
		}
		raw := []byte(line)
		for range size {
			item, err := readValue(in)
			if err != nil {
				return value{}, err
			}
			v.items, raw = append(v.items, item), append(raw, item.raw...)
		}
		v.raw = string(raw)
	}
	return v, err
}
