package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/rebuild"
)

const unknown = "unknown"

func (j *judgement) stages() []Stage {
	stages := []Stage{j.mysqlStage(), j.readerStage()}
	if j.cfg.Kafka != nil {
		stages = append(stages, j.kafkaStage())
	}
	return append(stages, j.workersStage(), j.redisStage())
}

// isLive reports whether some worker has just recorded a mark, which shows that every stage before it works.
func (j *judgement) isLive() bool {
	return j.redisErr == nil && slices.ContainsFunc(j.rules, func(r ruleFacts) bool { return r.Live() })
}

// unavailable only warns while marks arrive, since the fault may then lie with this machine. If not, the watermarks soon show it.
func (j *judgement) unavailable(s *Stage, server string, err error) {
	problem := fmt.Sprintf("%s cannot be read: %v", server, err)
	s.State = "unavailable"
	if j.isLive() {
		s.Level = j.find(Warning, problem, "Changes were flowing a moment ago, so the fault may be only between here and there.")
	} else {
		s.Level = j.find(Failing, problem, "Check the server, the network and the login. A running service waits for it, and then catches up.")
	}
}

func (j *judgement) mysqlStage() Stage {
	s := Stage{Name: "mysql", Level: OK, State: "up", Detail: strings.Join(j.cfg.MySQL.Hosts, ", ")}
	if j.mysqlErr != nil {
		j.unavailable(&s, connect.MySQLName(j.cfg), j.mysqlErr)
		return s
	}
	if n := len(j.cfg.MySQL.Replicas); n > 0 {
		s.Detail += ", " + display.Count(n, "replica")
	}
	for _, replica := range j.binlog.Replicas {
		if replica.Problem != "" {
			s.Level = j.find(Warning, fmt.Sprintf("Replica %s cannot be waited for: %s", replica.Addr, replica.Problem),
				"The watermark stays until it is back, or out of mysql.replicas.")
		}
	}
	if at := slices.IndexFunc(j.misfit, func(p rebuild.Problem) bool { return !j.isRunning(p.Rule) }); at >= 0 {
		s.Level = j.find(Warning, "The service would not start with this config: "+j.misfit[at].Message, "Run rebuilder doctor.")
	}
	return s
}

func (j *judgement) readerStage() Stage {
	s := Stage{Name: "reader", Level: OK, State: "reading", Detail: "fence: " + string(j.binlog.Fence)}
	switch {
	case j.mysqlErr != nil:
		s.Level, s.State, s.Detail = Warning, unknown, "its lock is in MySQL"
		return s
	case !j.binlog.Reading && j.local.Problem != "":
		s.State, s.Level = "stopped", j.find(Failing, "The reader cannot read the binlog: "+j.local.Problem, "")
	case !j.binlog.Reading:
		s.State, s.Level = "stopped", j.find(Failing, "No process is reading the binlog.", "Start rebuilder run, or see its log for why it waits.")
	case j.binlog.Fence == binlog.FenceDelay:
		s.Level = j.find(Warning, "The fence is only a delay, so a slow commit can leave an old value in Redis.", j.binlog.Advice)
	}
	if j.local.Position != "" && j.local.Reading {
		s.Detail += ", at " + j.local.Position
	}
	return s
}

func (j *judgement) kafkaStage() Stage {
	s := Stage{Name: "kafka", Level: OK, State: "up", Detail: strings.Join(j.cfg.Kafka.Brokers, ", ")}
	topic := j.kafka.Changes
	switch {
	case j.kafkaErr != nil:
		j.unavailable(&s, connect.KafkaName(j.cfg), j.kafkaErr)
		return s
	case topic.Denied:
		j.unavailable(&s, "Topic "+topic.Name, errors.New("an ACL hides it"))
		return s
	case len(topic.Partitions) == 0:
		s.State, s.Level = "no topic", j.find(Failing, "Topic "+topic.Name+" does not exist.", "The service creates it when it starts.")
		return s
	}
	s.Backlog = new(int64)
	for _, n := range j.kafka.Backlog {
		*s.Backlog += n
	}
	s.Detail = fmt.Sprintf("%s, backlog of %s", display.Count(len(topic.Partitions), "partition"), display.Count(*s.Backlog, "message"))
	if n := j.kafka.DeadLetters.Messages(); n > 0 {
		s.Level = j.find(Warning, fmt.Sprintf("Topic %s holds %s.", j.kafka.DeadLetters.Name, display.Count(n, "dead letter")),
			"No change was lost by them. Their header rebuilder-reason says what was wrong.")
	}
	if slices.ContainsFunc(topic.Partitions, func(p kafka.PartitionInfo) bool { return p.Leader < 0 }) {
		s.State, s.Level = "degraded", j.find(Failing, "A partition of "+topic.Name+" has no leader.", "Bring its brokers back.")
	}
	return s
}

func (j *judgement) workersStage() Stage {
	s := Stage{Name: "workers", Level: OK, State: "applying", Detail: "in the reader's process"}
	grouped := j.cfg.Kafka != nil && j.kafkaErr == nil
	if grouped {
		s.Detail = display.Count(len(j.kafka.Members), "worker") + " in the group"
	} else if j.cfg.Kafka != nil {
		s.Detail = "their group is in Kafka"
	}
	switch {
	case grouped && len(j.kafka.Members) == 0:
		s.State, s.Level = "stopped", j.find(Failing, "No worker is consuming from Kafka.", "Start rebuilder run --role worker, or see its log for why it waits.")
	case j.cfg.Kafka == nil && j.mysqlErr == nil && !j.binlog.Reading:
		s.State, s.Level = "stopped", Failing
	case j.redisErr != nil:
		s.State, s.Level = unknown, Warning
	case !j.isLive():
		s.State, s.Level = "stalled", Warning
	}
	return s
}

func (j *judgement) redisStage() Stage {
	s := Stage{Name: "redis", Level: OK, State: "up", Detail: strings.Join(j.cfg.Redis.Hosts, ", ")}
	if j.redisErr != nil {
		j.unavailable(&s, connect.RedisName(j.cfg), j.redisErr)
	}
	for _, d := range j.deployments {
		if j.identity.Address != "" && d.Live && d.Name == j.cfg.Name && !d.MySQL.Is(j.identity) {
			s.State, s.Level = "in use", j.find(Failing, "A deployment of this name keeps this Redis right for another MySQL, at "+d.MySQL.Address+".",
				"Point redis.url at this deployment's own Redis, or give it a name and keys of its own.")
		}
	}
	return s
}
