package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
)

func TestWorkHasTheCommitsThatItsRuleHasNoticed(t *testing.T) {
	p := planOf(t, shop(cascading), Spec{Keys: []string{"item:{id}"}, Rebuild: Cached, Type: String, Value: "name"})
	named := change(cdc.OpUpdate, itemsName, "id=1", "id=1", "name")
	for name, c := range map[string]struct {
		second  cdc.Change
		offset  uint64
		commits int
	}{
		"the same commit":           {named, 4, 1},
		"the same key":              {named, 5, 2},
		"a column that is not used": {change(cdc.OpUpdate, itemsName, "id=2", "id=2", "shelf"), 5, 1},
		"an unlogged cascade":       {change(cdc.OpDelete, shelvesName, "id=7", ""), 5, 2},
		"rows that are not listed":  {cdc.Change{Op: cdc.OpUnknown, Table: itemsName}, 5, 2},
	} {
		changes := []cdc.Change{named, c.second}
		changes[0].Origin.Offset, changes[1].Origin.Offset = 4, c.offset
		works := p.Dirty("", changes)
		require.Len(t, works, 1, name)
		assert.Equal(t, c.commits, works[0].Commits.Len(), name)
	}
}
