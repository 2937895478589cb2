package rowdecode_test

import (
	"strings"
	"testing"

	"github.com/rebuilder/rebuilder/cdc"
)

func BenchmarkDecodeUpdates(b *testing.B) {
	const row = "(NULL, 'a product with a name', 12.50, 7, NOW(3), 'and a line or so that describes it to the buyer')"
	for name, columns := range map[string][]string{"key": {"id"}, "all": nil} {
		b.Run(name, func(b *testing.B) {
			f := newFixture(b, shared(b), `CREATE TABLE t (id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(99), price DECIMAL(9,2),
				stock INT, at DATETIME(3), about TEXT); INSERT INTO t VALUES `+row+strings.Repeat(","+row, 99), columns...)
			events := f.log("UPDATE t SET stock = stock + 1")
			changes := make([]cdc.Change, 0, 100)
			b.ReportAllocs()
			for b.Loop() {
				changes = changes[:0]
				for _, e := range events {
					var err error
					if changes, err = f.decoder.Decode(b.Context(), e.rows, e.images, e.origin, changes); err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(float64(b.N*len(changes))/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
