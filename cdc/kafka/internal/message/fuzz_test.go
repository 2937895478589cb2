package message_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/message"
)

// FuzzFit checks that any value comes back exactly, or, if it had to be cut, as unknown and never as another.
func FuzzFit(f *testing.F) {
	f.Add("18446744073709551615", uint16(9000))
	f.Add(`{"a": "\ud800"}`, uint16(700))
	f.Add("1,\"b\":2\xff", uint16(450))
	f.Add(" null", uint16(0))
	f.Fuzz(func(t *testing.T, data string, limit uint16) {
		sent := update()
		sent.After = []cdc.Value{sent.Before[0], value(cdc.Number, data), value(cdc.Binary, data), value(cdc.JSON, data), value(cdc.Text, data)}
		key, body, cut := new(message.Encoder).Fit(&sent, now, int(limit))
		require.True(t, json.Valid(key) && json.Valid(body), "%s %s", key, body)
		require.Equal(t, sent.Table, message.TableOf(key))
		got := decode(t, &message.Decoder{}, body)
		if got.Op == cdc.OpUnknown {
			require.True(t, cut)
			require.Equal(t, sent.Table, got.Table)
			return
		}
		require.LessOrEqual(t, len(key)+len(body), int(limit))
		for i := range sent.Columns {
			if cut && got.After[i].Kind == cdc.Absent {
				sent.Before[i], sent.After[i] = cdc.Value{}, cdc.Value{}
			}
		}
		require.Equal(t, sent, got)
	})
}
