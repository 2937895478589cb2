package message_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/message"
)

func TestAMessageOwesNothingToTheOneBefore(t *testing.T) {
	edits := []func(c *cdc.Change, at *time.Time){
		func(c *cdc.Change, _ *time.Time) { *c = update() },
		func(c *cdc.Change, _ *time.Time) { c.Table.Database += "x" },
		func(c *cdc.Change, _ *time.Time) { c.Table.Name += `"` },
		func(c *cdc.Change, _ *time.Time) { c.Columns[4] += "x" },
		func(c *cdc.Change, _ *time.Time) { c.Columns[0], c.Columns[1] = c.Columns[1], c.Columns[0] },
		func(c *cdc.Change, _ *time.Time) { c.PrimaryKey = []string{"photo", "PRICE"} },
		func(c *cdc.Change, _ *time.Time) { c.PrimaryKey = nil },
		func(c *cdc.Change, _ *time.Time) { c.Changed = nil },
		func(c *cdc.Change, _ *time.Time) { c.Changed = []string{} },
		func(c *cdc.Change, _ *time.Time) { c.Op, c.Before = cdc.OpInsert, nil },
		func(c *cdc.Change, _ *time.Time) { c.Op, c.Before = cdc.OpUpdate, c.After },
		func(c *cdc.Change, _ *time.Time) { c.After = make([]cdc.Value, len(c.Columns)) },
		func(c *cdc.Change, _ *time.Time) { c.Origin = cdc.Origin{} },
		func(c *cdc.Change, _ *time.Time) { c.Origin.Server += "x" },
		func(c *cdc.Change, _ *time.Time) { c.Origin.File += "x" },
		func(c *cdc.Change, _ *time.Time) { c.Origin.GTID += "1" },
		func(c *cdc.Change, _ *time.Time) { c.Origin.Offset++ },
		func(c *cdc.Change, at *time.Time) { c.Origin.Time = at.UTC() },
		func(_ *cdc.Change, at *time.Time) { *at = at.Add(time.Millisecond) },
	}
	rapid.Check(t, func(t *rapid.T) {
		var used message.Encoder
		c, at := update(), now
		for _, edit := range rapid.SliceOfN(rapid.IntRange(-1, len(edits)-1), 8, 8).Draw(t, "edits") {
			if edit < 0 {
				require.Equal(t, markOfFormat1, string(used.Mark(mark(), now)))
				continue
			}
			edits[edit](&c, &at)
			wantKey, wantBody := new(message.Encoder).Change(&c, at)
			key, body := used.Change(&c, at)
			require.Equal(t, string(wantKey), string(key))
			require.Equal(t, string(wantBody), string(body))
			require.Equal(t, c, decode(t, new(message.Decoder), body))
		}
	})
}

func TestAnyByteAtAnyPlaceOfATextIsEscapedIfItMustBe(t *testing.T) {
	var e message.Encoder
	var d message.Decoder
	for place := range 17 {
		for char := range 256 {
			text := strings.Repeat("a", place) + string([]byte{byte(char)}) + strings.Repeat("~", 16-place)
			c := cdc.Change{Op: cdc.OpInsert, Table: products, Columns: []string{"a"}, After: []cdc.Value{value(cdc.Text, text)}}
			_, body := e.Change(&c, now)
			require.True(t, json.Valid(body) && utf8.Valid(body), "%q", body)
			require.Equal(t, text, decode(t, &d, body).After[0].Data)
		}
	}
}
