package translate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

const (
	orders = `CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id INT NOT NULL, state ENUM('new', 'paid') NOT NULL, note VARCHAR(99), total DECIMAL(10, 2) NOT NULL,
		made DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP, seen TIMESTAMP NULL, items INT DEFAULT 0)`
	order = `{"id":123456,"user_id":789,"state":"new","note":"leave it at the door","total":"BNI=","made":1700000001000,"seen":"2023-11-14T22:13:20Z","items":3}`
)

func orderUpdate(table string) string {
	return debezium("u", table, order, strings.Replace(order, "new", "paid", 1))
}

func withOrderSchema(payload string) string {
	const columns = `"type":"struct","optional":true,"fields":[{"field":"id","type":"int64"},{"field":"user_id","type":"int32"},` +
		`{"field":"state","type":"string","name":"io.debezium.data.Enum"},{"field":"note","type":"string"},` +
		`{"field":"total","type":"bytes","name":"org.apache.kafka.connect.data.Decimal"},{"field":"made","type":"int64","name":"io.debezium.time.Timestamp"},` +
		`{"field":"seen","type":"string","name":"io.debezium.time.ZonedTimestamp"},{"field":"items","type":"int32"}]`
	rest := strings.Repeat(`,{"field":"other","type":"string","optional":true}`, 30) // as long as the real one of source
	return `{"schema":{"type":"struct","fields":[{"field":"before",` + columns + `},{"field":"after",` + columns + `}` + rest + `]},"payload":` + payload + `}`
}

// repeater returns a function that reads a value into a run, which it empties from time to time as a reader does.
func (f *fixture) repeater(value string) func() {
	var run Run
	message := []byte(f.named(value))
	return func() {
		if f.add(message, &run); len(run.Changes) >= 2000 {
			run = Run{}
		}
	}
}

func TestAnUnwatchedTableCostsNoAllocationAndAPlainRowFew(t *testing.T) {
	f := newFixture(t, envelope.Debezium, orders, "orders user_id")
	for value, most := range map[string]float64{
		orderUpdate("logs"): 0, withOrderSchema(orderUpdate("logs")): 0, orderUpdate("orders"): 5, withOrderSchema(orderUpdate("orders")): 5,
	} {
		assert.LessOrEqual(t, testing.AllocsPerRun(200, f.repeater(value)), most, value)
	}
	for format, value := range map[envelope.Format]string{
		envelope.Canal: canal("INSERT", "logs", "null", "["+order+"]"), envelope.Maxwell: maxwell("insert", "logs", "null", order),
	} {
		assert.Zero(t, testing.AllocsPerRun(200, newFixture(t, format, "DO 1", "orders").repeater(value)), value)
	}
}

func BenchmarkDebeziumUpdate(b *testing.B) {
	f := newFixture(b, envelope.Debezium, orders, "orders user_id")
	for _, c := range []struct{ name, value string }{
		{"watched", orderUpdate("orders")},
		{"watched with schema", withOrderSchema(orderUpdate("orders"))},
		{"unwatched", orderUpdate("logs")},
		{"unwatched with schema", withOrderSchema(orderUpdate("logs"))},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for read := f.repeater(c.value); b.Loop(); {
				read()
			}
		})
	}
}
