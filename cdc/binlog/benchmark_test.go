package binlog_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func BenchmarkBacklog(b *testing.B) {
	server := testenv.StartMySQL(b, testenv.MySQLOptions{Args: []string{"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"}})
	for _, load := range []struct {
		transactions, rows int
		compressed         bool
	}{{20000, 1, false}, {2000, 100, false}, {1, 500000, false}, {1, 500000, true}} {
		b.Run(fmt.Sprintf("%dx%d,compressed=%v", load.transactions, load.rows, load.compressed), func(b *testing.B) {
			s := newShop(b, server.Database(b))
			s.options.Logger = slog.New(slog.DiscardHandler)
			s.Exec(b, insertMany(0, load.rows))
			s.savePosition(b)
			statements := strings.Repeat("UPDATE items SET v = v + 1;", load.transactions)
			if load.compressed {
				statements = s.compression() + statements
			}
			s.Exec(b, statements)
			s.drainRepeatedly(b, load.transactions*load.rows)
		})
	}
}

// BenchmarkShards drains a million rows, which take turns among the tables of a pattern. The time includes the start,
// which "rows=1" shows alone.
func BenchmarkShards(b *testing.B) {
	server := testenv.StartMySQL(b, testenv.MySQLOptions{Args: []string{"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=0"}})
	for _, tables := range []int{1, 1024, 10240} {
		b.Run(fmt.Sprint("tables=", tables), func(b *testing.B) {
			const statements, rows = 102400, 10
			s := newShop(b, server.Database(b))
			s.options.Logger = slog.New(slog.DiscardHandler)
			s.options.Watch = func(context.Context) (cdc.Watch, error) {
				return cdc.Watch{cdc.Matching(s.Name + `\.items_\d+`): {"id", "v"}}, nil
			}
			s.Exec(b, insertMany(0, rows))
			s.execEach(b, tables, tables, "CREATE TABLE items_%[1]d LIKE items; INSERT INTO items_%[1]d SELECT * FROM items;")
			s.savePosition(b)
			position := s.store.String()
			s.execEach(b, statements, tables, "UPDATE items_%d SET v = v + 1;")
			for _, n := range []int{1, statements * rows} {
				b.Run(fmt.Sprint("rows=", n), func(b *testing.B) {
					s.store.set(position)
					s.drainRepeatedly(b, n)
				})
			}
		})
	}
}

// execEach runs a statement so many times, with the number of each table in turn.
func (s *shop) execEach(b *testing.B, times, tables int, format string) {
	var text strings.Builder
	for i := range times {
		if fmt.Fprintf(&text, format, i%tables); i%1024 == 1023 || i == times-1 {
			s.Exec(b, text.String())
			text.Reset()
		}
	}
}

func (s *shop) drainRepeatedly(b *testing.B, rows int) {
	position, batches, peak := s.store.String(), 0, uint64(0)
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	began := cpuTime(b)
	for b.Loop() {
		s.store.set(position)
		ctx, cancel := context.WithCancel(b.Context())
		left := rows
		reader, err := binlog.NewReader(s.options)
		require.NoError(b, err)
		require.NoError(b, reader.Run(ctx, cdc.SinkFunc(func(_ context.Context, batch cdc.Batch) error {
			metrics.Read(heap)
			batches, peak = batches+1, max(peak, heap[0].Value.Uint64())
			if left -= len(batch.Changes); left <= 0 {
				cancel()
			}
			batch.Ack()
			return nil
		})))
		cancel()
	}
	b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
	b.ReportMetric(float64(rows*b.N)/float64(batches), "rows/batch")
	b.ReportMetric((cpuTime(b)-began).Seconds()/float64(b.N), "cpu-s/op")
	b.ReportMetric(float64(peak)/(1<<20), "peak-live-MiB")
}

// cpuTime is this process's, without the server's.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
