//go:build !byaddress

package evidence_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestStatusJudgesAgesWhenItAnswers(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Schema: items, Rules: deleting})
	link := testenv.NewProxy(t, r.MySQL.Server.Addr)
	r.Config.MySQL["url"] = r.MySQLURL(link.Addr)
	r.Start(t)
	r.CatchUp(t)
	link.Stall()
	result := r.Run(t, "status")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stdout, "The cache cannot be trusted")
}
