package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cache"
	"github.com/rebuilder/rebuilder/internal/localserver"
)

// hit alternates single reads by the client and by GET, on the same go-redis client.
func (b *bench) hit(ctx context.Context) error {
	speed := b.compare("Client hit", "go-redis GET", "reads/s", atLeast(0.95))
	client, err := cache.NewClient(cache.Options{Redis: b.rdb, Name: freshName()})
	if err != nil {
		return err
	}
	defer client.Close()
	values, err := cache.New(client, cache.Values[string]{Rule: cache.Rule{Name: "item", Bloom: true}, Codec: cache.Verbatim{}})
	if err = errors.Join(err, b.cacheAll(ctx, 1)); err != nil {
		return err
	}
	name, reads := key(0), b.scaled(50_000)
	miss := func(context.Context) (string, error) { return "", errors.New("the client missed") }
	sides := [2]func() (string, error){
		func() (string, error) { return values.Get(ctx, name, miss) },
		func() (string, error) { return b.rdb.Get(ctx, name).Result() },
	}
	for range b.repeats {
		var took [2]time.Duration
		for i := range 2 * reads {
			began := time.Now()
			value, err := sides[i%2]()
			if took[i%2] += time.Since(began); err != nil || value != staleValue {
				return errors.Join(err, errors.New("a read did not return the value"))
			}
		}
		speed.add(perSecond(reads, took[0]), perSecond(reads, took[1]))
	}
	return nil
}

// lookups asks a filter for each key in a range, one at a time, and returns how long that took and how many may exist.
type lookups func(first, count, callers int) (took time.Duration, maybe int, err error)

// filter compares single lookups in a filter that the service keeps with those in Redisson's, of the same keys and rate.
func (b *bench) filter(ctx context.Context) error {
	ours, err := b.ourFilter(ctx)
	if err != nil {
		return err
	}
	theirs, err := b.redissonFilter(ctx)
	if err != nil {
		return err
	}
	count := b.scaled(40_000)
	side := func(ask lookups, callers int, rate *float64) func() error {
		return func() error {
			// Half of the keys exist, and about 1% of the others pass.
			took, maybe, err := ask(b.items.rows-count/2, count, callers)
			if *rate = perSecond(count, took); err == nil && (maybe < count/2 || maybe > count*52/100) {
				err = fmt.Errorf("a filter passed %d keys, of which %d exist", maybe, count/2)
			}
			return err
		}
	}
	for _, callers := range []int{16, 1} {
		speed := b.compare(fmt.Sprintf("Filter lookup, %d at a time", callers), "Redisson's RBloomFilter", "lookups/s", atLeast(1))
		var ourRate, theirRate float64
		if err := b.rounds(warmUps, func() { speed.add(ourRate, theirRate) }, side(ours, callers, &ourRate), side(theirs, callers, &theirRate)); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) ourFilter(ctx context.Context) (lookups, error) {
	s, err := b.startService(ctx, fmt.Sprintf("limits: {background_rate: 0}%s    bloom: {capacity: %d, rate: 1%%}\n", itemRule, b.items.rows))
	if err != nil {
		return nil, err
	}
	filter := bloomsync.New(bloomsync.Options{Redis: b.rdb, Name: s.name, Rule: "item"})
	ask := func(first, count, callers int) (time.Duration, int, error) {
		var maybe atomic.Int64
		names, began := keys(first, first+count), time.Now()
		err := inChunks(ctx, callers, count, 1, func(i, _ int) error {
			answers, err := filter.Check(ctx, names[i])
			if answers[0] != bloomsync.Absent {
				maybe.Add(1)
			}
			return err
		})
		return time.Since(began), int(maybe.Load()), err
	}
	return ask, await(ctx, "the filter to be built", 100*time.Millisecond, func() (bool, error) {
		answers, err := filter.Check(ctx, key(0))
		return answers[0] == bloomsync.Maybe, err
	})
}

// redissonFilter shares its Java program with package bloomsync's own benchmark.
func (b *bench) redissonFilter(ctx context.Context) (lookups, error) {
	const folder = "bloomsync/testdata/redisson"
	root, rootErr := localserver.Checkout()
	javac, jdkErr := localserver.Locate("jdk")
	jars, err := localserver.NewProgramFolder("redisson")
	if err = errors.Join(rootErr, jdkErr, err); err != nil {
		return nil, err
	}
	b.atEnd = append(b.atEnd, jars.Remove)
	if out, err := exec.CommandContext(ctx, filepath.Join(root, folder, "fetch.sh"), jars.Path).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("fetch Redisson's jars: %w\n%s", err, out)
	}
	java := exec.CommandContext(ctx, filepath.Join(filepath.Dir(javac), "java"), "-cp", filepath.Join(jars.Path, "*"),
		filepath.Join(root, folder, "Lookup.java"), "redis://"+b.redis.Addr(), strconv.Itoa(b.items.rows))
	java.Stderr = os.Stderr
	in, inErr := java.StdinPipe()
	out, outErr := java.StdoutPipe()
	if err := errors.Join(inErr, outErr, java.Start()); err != nil {
		return nil, err
	}
	b.atEnd = append(b.atEnd, func() { _ = java.Wait() }) // The line's context has killed it.
	replies := bufio.NewReader(out)
	return func(first, count, callers int) (took time.Duration, maybe int, err error) {
		fmt.Fprintln(in, first, count, callers)
		_, err = fmt.Fscanln(replies, &took, &maybe)
		return took, maybe, err
	}, nil
}
