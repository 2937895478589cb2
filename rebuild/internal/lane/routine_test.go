package lane

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
)

func TestChangesDoNotWaitForARoutineMarkToBeStoredButItsAcknowledgementDoes(t *testing.T) {
	for routine, want := range map[bool]string{false: "1.001s a1", true: "0s a1"} {
		events := follow(t, []time.Duration{0}, func(f *fixture) {
			f.stateErr = func(string) error { time.Sleep(time.Second); return nil }
			m := &cdc.Mark{Since: f.began, Time: f.began, Partitions: 1, Watch: f.plan.Watch("")}
			assert.NoError(t, f.Apply(context.Background(), cdc.Batch{Mark: m, Routine: routine, Ack: func() { f.record("ack mark") }}))
			f.send("a1")
		})
		assert.Equal(t, []string{want}, having(events, "s a1"))
		assert.Equal(t, []string{"1.001s mark a 0s 0s", "1.001s ack mark"}, having(events, "mark"))
	}
}
