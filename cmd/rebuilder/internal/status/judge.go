package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
)

// judgement is a report being made from facts. It needs no server.
type judgement struct {
	facts
	cfg      *config.Config
	maxLag   time.Duration
	findings []Finding
}

func judge(cfg *config.Config, maxLag time.Duration, f facts) Report {
	j := &judgement{facts: f, cfg: cfg, maxLag: maxLag, findings: []Finding{}}
	var servers []*serverJudgement
	for i := range cfg.MySQL {
		servers = append(servers, j.server(i))
	}
	r := Report{Name: cfg.Name, Time: f.time, Stages: j.allStages(servers), Rules: []Rule{}, Jobs: []Job{}}
	for i := range cfg.Rules {
		r.Rules = append(r.Rules, j.rule(i))
		r.Jobs = append(r.Jobs, j.jobs(i)...)
	}
	slices.SortStableFunc(j.findings, func(a, b Finding) int { return b.Level.rank() - a.Level.rank() })
	r.Findings = j.findings
	r.Verdict, r.Summary = j.verdict(r.Rules)
	r.Consistency = j.consistency(r)
	if cfg.Listed() {
		r.addServers(servers)
	}
	if r.Verdict == Trusted {
		r.ValidFor = maxLag
		for _, rule := range r.Rules {
			r.ValidFor = min(r.ValidFor, maxLag-rule.Lag.duration())
		}
	}
	return r
}

// addServers gives each a row, and has the summary name those that the watermark waits for.
func (r *Report) addServers(servers []*serverJudgement) {
	var awaited []string
	for _, s := range servers {
		row := s.row()
		if r.Servers = append(r.Servers, row); len(s.marks) > 0 && row.Level == Failing {
			awaited = append(awaited, row.Name)
		}
	}
	if len(awaited) == 1 {
		r.Summary += " Waiting for changes from server " + awaited[0] + "."
	} else if len(awaited) > 1 {
		r.Summary += " Waiting for changes from servers " + display.Names(awaited) + "."
	}
}

func (l Level) rank() int { return slices.Index([]Level{OK, Warning, Failing}, l) }

// find records a finding about a stage, once for all servers, and returns its level.
func (j *judgement) find(level Level, problem, fix string) Level {
	if !slices.ContainsFunc(j.findings, func(f Finding) bool { return f.Level == level && f.Problem == problem }) {
		j.findings = append(j.findings, Finding{Level: level, Problem: problem, Fix: fix})
	}
	return level
}

// findOf records a finding about a rule, along with the other rules that it is true of.
func (j *judgement) findOf(r *Rule, level Level, problem, fix string) *Finding {
	if level.rank() > r.Level.rank() {
		r.Level = level
	}
	at := slices.IndexFunc(j.findings, func(f Finding) bool { return f.Problem == problem })
	if at < 0 {
		at = len(j.findings)
		j.find(level, problem, fix)
	}
	j.findings[at].Rules = append(j.findings[at].Rules, r.Name)
	return &j.findings[at]
}

func (j *judgement) verdict(rules []Rule) (Verdict, string) {
	if j.redisErr != nil {
		return Unknown, "Redis could not be read, and that is where rebuilder records its progress."
	}
	var oldest Seconds
	blind, failing := 0, 0
	for _, r := range rules {
		if r.Level == Failing {
			failing++
		}
		if r.Lag == nil {
			blind++
		} else {
			oldest = max(oldest, *r.Lag)
		}
	}
	share := func(n int) string { return fmt.Sprintf("%d of %s", n, display.Count(len(rules), "rule")) }
	switch flowing := len(j.findings) == 0 || j.findings[0].Level != Failing; {
	case flowing && blind > 0:
		return Unknown, "Changes are being applied, but the lag is unknown for " + share(blind) + "."
	case flowing:
		return Trusted, fmt.Sprintf("Every commit older than %v is in Redis.", oldest)
	case blind > 0:
		return Untrusted, "Keys may be stale: the lag is unknown for " + share(blind) + "."
	case failing > 0:
		return Untrusted, fmt.Sprintf("Keys may be stale for %s. The longest lag is %v.", share(failing), oldest)
	case len(j.cfg.MySQL) > 1:
		return Untrusted, fmt.Sprintf("Changes from some servers are not reaching Redis. Commits from the last %v may be missing.", oldest)
	default:
		return Untrusted, fmt.Sprintf("Changes are not reaching Redis. Commits from the last %v may be missing.", oldest)
	}
}
