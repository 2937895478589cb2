// Command bench measures rebuilder beside Debezium, Redisson and the bare servers, on servers of
// its own. It prints the tables of docs/benchmarks.md and draws its chart. It needs Linux's /proc.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// line is one kind of work. It records what it measures, and fails unless both sides did all of it.
type line struct {
	name string
	run  func(*bench, context.Context) error
	// debezium and kafka say what it needs. Neither JVM is left running beside a line that does not.
	debezium, kafka bool
}

func allLines() []line {
	return []line{
		{name: "publish-100", run: (*bench).publishBatches, debezium: true, kafka: true},
		{name: "publish-1", run: (*bench).publishSingles, debezium: true, kafka: true},
		{name: "steady", run: (*bench).steady, debezium: true, kafka: true},
		{name: "drain-debezium", run: (*bench).drainDebezium, debezium: true, kafka: true},
		{name: "drain-kafka", run: (*bench).drainThroughKafka, kafka: true},
		{name: "drain", run: (*bench).drain},
		{name: "drain-cluster", run: (*bench).drainCluster},
		{name: "idle", run: (*bench).idle},
		{name: "consistency", run: (*bench).consistency},
		{name: "rebuild", run: (*bench).rebuild},
		{name: "backfill", run: (*bench).backfill},
		{name: "burst", run: (*bench).burst},
		{name: "hit", run: (*bench).hit},
		{name: "filter", run: (*bench).filter},
		{name: "rules", run: (*bench).manyRules},
		{name: "large", run: (*bench).largeTransactions},
		{name: "indexes", run: (*bench).newIndexes},
		{name: "fan-out", run: (*bench).fanOut},
		{name: "sweeps", run: (*bench).sweepAll},
		{name: "cascades", run: (*bench).cascades},
		{name: "idle-rules", run: (*bench).idleRules},
		{name: "patterns", run: (*bench).patternLatency},
		{name: "lists", run: (*bench).manyLists},
		{name: "index-memory", run: (*bench).indexMemory},
		{name: "tracking", run: (*bench).trackingTax},
		{name: "shards", run: (*bench).shardedBacklog},
		{name: "shard-queries", run: (*bench).shardedQueries},
		{name: "shard-start", run: (*bench).shardedStartUp},
	}
}

type options struct {
	binary, chart string
	lines         []line
	scale         float64
	repeats       int
}

func main() {
	log.SetFlags(log.Ltime)
	o, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (o options, err error) {
	var known []string
	for _, l := range allLines() {
		known = append(known, l.name)
	}
	lines := flag.String("lines", strings.Join(known, ","), "the lines to run")
	flag.StringVar(&o.binary, "binary", "bin/rebuilder", "the rebuilder to measure")
	flag.StringVar(&o.chart, "chart", "bin/benchmarks.svg", "where to write the chart")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies the work of each line, from 0.02 to 4")
	flag.IntVar(&o.repeats, "repeats", 5, "rounds of each line")
	flag.Parse()
	if flag.NArg() > 0 || !(o.scale >= 0.02 && o.scale <= 4) || o.repeats < 1 {
		return o, errors.New("give flags only, with -scale from 0.02 to 4 and -repeats of at least 1")
	}
	wanted := strings.Split(*lines, ",")
	for _, name := range wanted {
		if !slices.Contains(known, name) {
			return o, fmt.Errorf("there is no line %q; choose from %s", name, strings.Join(known, ","))
		}
	}
	o.lines = slices.DeleteFunc(allLines(), func(l line) bool { return !slices.Contains(wanted, l.name) })
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		return o, errors.New("CPU time and peak memory are read from /proc, so run this on Linux")
	}
	if o.binary, err = filepath.Abs(o.binary); err != nil {
		return o, err
	}
	if _, err := os.Stat(o.binary); err != nil {
		return o, fmt.Errorf("%w; run make build, or set -binary", err)
	}
	return o, nil
}

// run goes on past a line that fails, and leaves that line out of the report.
func run(ctx context.Context, o options) error {
	b := &bench{options: o}
	defer b.close()
	if err := b.start(ctx); err != nil {
		return err
	}
	var failures []error
	for _, l := range o.lines {
		began, before := time.Now(), b.results
		log.Printf("%s begins", l.name)
		if err := b.runLine(ctx, l); err != nil {
			log.Printf("%s failed: %v", l.name, err)
			b.results, failures = before, append(failures, fmt.Errorf("line %s failed", l.name))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		log.Printf("%s took %v", l.name, time.Since(began).Round(time.Second))
	}
	fmt.Printf("%s\n\n%s", b.conditions, b.tables())
	return errors.Join(append(failures, os.WriteFile(o.chart, []byte(chart(b.comparisons, b.conditions)), 0o644))...)
}
