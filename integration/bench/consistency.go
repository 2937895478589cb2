package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/internal/consistency"
	"github.com/rebuilder/rebuilder/internal/localserver"
)

const (
	// peakTrial is how long commits are made at full speed. Half of it is past the first recheck.
	peakTrial = 4 * time.Second
	// The target is that one commit in targetOneIn, at most, takes longer than targetLimit.
	targetOneIn, targetLimit = 10_000, 100 * time.Millisecond

	// A commit lies between the sending of its UPDATE and the reply. So the service's count of late commits must lie between the
	// outside's from the reply, at timeTolerance times the limit, and from the sending, at that fraction of it. Each bound gives way by
	// countTolerance of itself, for the sampling, and by strayShare of all commits, for those under way when one process pauses.
	timeTolerance, countTolerance, strayShare = 2, 0.1, 0.0005
)

// lateCounts has how many of some commits took longer than each of [consistency.Limits].
type lateCounts struct {
	commits int
	late    [consistency.Classes - 1]int
}

func (c *lateCounts) add(more lateCounts) {
	c.commits += more.commits
	for i := range c.late {
		c.late[i] += more.late[i]
	}
}

// shares has the commits of all rounds together, since a median would hide a round with a stall.
type shares struct{ service, outside lateCounts }

// consistency checks the service's own shares of timely commits against the outside's, at half the peak load.
func (b *bench) consistency(ctx context.Context) (err error) {
	// On a small machine MySQL 9 turns these off, and then holds up all commits for 100 ms every few seconds.
	const writerThreads = "SET GLOBAL innodb_log_writer_threads = "
	var were string
	if err := b.db.QueryRowContext(ctx, "SELECT @@innodb_log_writer_threads").Scan(&were); err != nil {
		return err
	}
	if err := execute(ctx, b.db, writerThreads+"ON"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, execute(ctx, b.db, writerThreads+were)) }()
	peak, err := b.peakRate(ctx)
	if err != nil {
		return err
	}
	load, all := b.compare("Single-row commits while consistency is measured, no Kafka", "their peak", "commits/s", atLeast(0)), &shares{}
	for range b.repeats {
		rate, err := b.measureShares(ctx, peak/2, all)
		if err != nil {
			return err
		}
		load.add(rate, peak)
	}
	b.shares = all
	return nil
}

// peakRate returns the most commits a second that MySQL and rebuilder get through together, with any of several numbers of connections.
func (b *bench) peakRate(ctx context.Context) (peak float64, err error) {
	for _, connections := range []int{4, 8, 32} {
		rate, err := b.fullSpeed(ctx, connections)
		if err != nil {
			return 0, err
		}
		log.Printf("%d connections make %s commits a second", connections, figure(rate))
		peak = max(peak, rate)
	}
	return peak, nil
}

// fullSpeed times commits of cached rows until the last has been applied.
func (b *bench) fullSpeed(ctx context.Context, connections int) (float64, error) {
	if err := b.cacheAll(ctx, b.scaled(200_000)); err != nil {
		return 0, err
	}
	s, err := b.startService(ctx, itemRule)
	if err != nil {
		return 0, err
	}
	defer s.Kill()
	var (
		commits atomic.Int64
		writers errgroup.Group
	)
	began := time.Now()
	for range connections {
		writers.Go(func() (err error) {
			for err == nil && time.Since(began) < peakTrial {
				err = b.items.touch(ctx, int(commits.Add(1)-1)%b.items.rows)
			}
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		return 0, err
	}
	err = await(ctx, "the last commit", 5*time.Millisecond, func() (bool, error) {
		applied, err := s.Metric(ctx, "rebuilder_changes_applied_total")
		return int64(applied) >= commits.Load(), err
	})
	rate := perSecond(int(commits.Load()), time.Since(began))
	return rate, errors.Join(err, s.settle(ctx, int(commits.Load())))
}

// measureShares runs a new deployment at a rate, adds both views of its commits to all, and returns the rate that MySQL took them at.
func (b *bench) measureShares(ctx context.Context, rate float64, all *shares) (float64, error) {
	s, err := b.startService(ctx, itemRule)
	if err != nil {
		return 0, err
	}
	defer s.Kill()
	// The service must still have them all at the end.
	commits := min(b.scaled(200_000), int(rate*(consistency.Period/3).Seconds()))
	var took time.Duration
	var updates []float64
	delays, err := b.timeDeletionsOf(ctx, commits, itemKeys, func() (sent []time.Time, err error) {
		began := time.Now()
		sent, updates, err = b.commitSteadily(ctx, commits, time.Duration(float64(time.Second)/rate))
		took = time.Since(began)
		return sent, err
	})
	if err != nil {
		return 0, err
	}
	reached := perSecond(commits, took)
	if reached < 0.95*rate {
		return 0, fmt.Errorf("MySQL took only %s of the %s commits a second that were planned", figure(reached), figure(rate))
	}
	if err := s.settle(ctx, commits); err != nil {
		return 0, err
	}
	own, err := b.askStatus(ctx, s)
	if err != nil {
		return 0, err
	}
	outside := countLate(delays, 1)
	log.Printf("late commits: %v of %d by the service, %v of %d from outside; the slowest took %.0f ms; the UPDATE alone was late in %v",
		own.late, own.commits, outside.late, commits, slices.Max(delays), countLate(updates, 1).late)
	all.service.add(own)
	all.outside.add(outside)
	return reached, requireAgreement(own, delays, updates)
}

// askStatus returns what rebuilder status says, once the service has stored its last samples.
func (b *bench) askStatus(ctx context.Context, s *service) (own lateCounts, err error) {
	if err := s.awaitWatermark(ctx, time.Now().Add(time.Second)); err != nil {
		return own, err
	}
	output, err := exec.CommandContext(ctx, b.binary, "--config", s.Path(localserver.ConfigFile), "status", "--json").Output()
	var report struct {
		Consistency struct {
			Commits int
			Shares  []struct{ Late int }
			Unknown string
		}
	}
	if err == nil {
		err = json.Unmarshal(output, &report)
	}
	if c := report.Consistency; err != nil || c.Unknown != "" || len(c.Shares) != len(own.late) {
		return own, errors.Join(fmt.Errorf("rebuilder status does not give every share: %s", output), err)
	}
	own.commits = report.Consistency.Commits
	for i, share := range report.Consistency.Shares {
		own.late[i] = share.Late
	}
	return own, nil
}

// countLate counts the delays, in milliseconds, that are over a multiple of each limit.
func countLate(delays []float64, multiple float64) lateCounts {
	c := lateCounts{commits: len(delays)}
	for i, limit := range consistency.Limits() {
		for _, delay := range delays {
			if delay > multiple*milliseconds(limit) {
				c.late[i]++
			}
		}
	}
	return c
}

// requireAgreement fails unless the service's counts are those of the outside's delays, within the tolerances.
func requireAgreement(own lateCounts, delays, updates []float64) error {
	between := func(n, least, most int, strays float64) bool {
		return float64(n) >= float64(least)*(1-countTolerance)-strays && float64(n) <= float64(most)*(1+countTolerance)+strays
	}
	if !between(own.commits, len(delays), len(delays), 0) {
		return fmt.Errorf("the service counts %d of %d commits", own.commits, len(delays))
	}
	sinceReply := make([]float64, len(delays))
	for i := range delays {
		sinceReply[i] = delays[i] - updates[i]
	}
	least, most := countLate(sinceReply, timeTolerance), countLate(delays, 1.0/timeTolerance)
	for i, limit := range consistency.Limits() {
		if !between(own.late[i], least.late[i], most.late[i], strayShare*float64(len(delays))) {
			return fmt.Errorf("the service counts %d commits later than %v, and the outside %d to %d", own.late[i], limit, least.late[i], most.late[i])
		}
	}
	return nil
}

// table returns the shares in Markdown, rounded down. The target is met only if both views say so.
func (s *shares) table() string {
	var out strings.Builder
	out.WriteString("\n| At half the peak, right within | By the service | From outside | Target |\n|---|--:|--:|---|\n")
	for i, limit := range consistency.Limits() {
		fmt.Fprintf(&out, "| %v |", limit)
		verdict := "met"
		for _, c := range []lateCounts{s.service, s.outside} {
			thousandths := (c.commits - c.late[i]) * 100_000 / c.commits
			fmt.Fprintf(&out, " %d.%03d%% (%s late) |", thousandths/1000, thousandths%1000, humanize.Comma(int64(c.late[i])))
			if c.late[i]*targetOneIn > c.commits {
				verdict = "**missed**"
			}
		}
		if limit == targetLimit {
			fmt.Fprintf(&out, " ≥ %.2f%%: %s", 100-100.0/targetOneIn, verdict)
		}
		out.WriteString(" |\n")
	}
	fmt.Fprintf(&out, "| Commits | %s | %s | |\n", humanize.Comma(int64(s.service.commits)), humanize.Comma(int64(s.outside.commits)))
	return out.String()
}
