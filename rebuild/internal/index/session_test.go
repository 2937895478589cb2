package index

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/internal/outage"
)

func TestAConfirmationWaitsOnlyWhileNoticesComeBeforeIt(t *testing.T) {
	for notices, want := range map[int]time.Duration{0: time.Second, 2: 3 * time.Second, 9: 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s, began := &session{}, time.Now()
			for i := range notices {
				defer time.AfterFunc(time.Duration(i)*patience+patience/2, func() { s.notices.Add(1) }).Stop()
			}
			assert.False(t, s.await(t.Context(), outage.NewRounds(), confirmRenewals))
			assert.Equal(t, want, time.Since(began))
		})
	}
}
