package watchlist

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
)

func listOf(t *testing.T, names Case, watch cdc.Watch) *List {
	l := New(names)
	_, err := l.Set(watch)
	require.NoError(t, err)
	return l
}

func TestAMatchIsSpeltAsTheServerSpellsIt(t *testing.T) {
	created, logged := cdc.Table{Database: "Shop", Name: "Order_1"}, cdc.Table{Database: "shop", Name: "order_1"}
	for names, want := range map[Case]*Entry{
		Exact: nil, Lowered: {Table: logged, Columns: []string{"a"}, Matched: true}, KeptButIgnored: {Table: created, Columns: []string{"a"}, Matched: true},
	} {
		l := listOf(t, names, cdc.Watch{cdc.Matching(`Shop\.Order_\d`): {"a"}})
		l.Find(logged)
		l.Add(created)
		assert.Equal(t, want, l.Find(logged))
		assert.Equal(t, want != nil, l.MayWatchIn("SHOP"))
		l.Remove(logged)
		assert.Equal(t, want == nil, l.Has(created))
	}
}

func TestKnownTablesOutlastOnlyAChangeOfColumns(t *testing.T) {
	plain, matched := cdc.Table{Database: "a", Name: "t_1"}, cdc.Table{Database: "a", Name: "t_2"}
	l := listOf(t, Exact, cdc.Watch{cdc.Matching(`a\.t_\d`): nil})
	l.Listed([]cdc.Table{matched, {Database: "a", Name: "other"}, plain})
	for i, expression := range []string{`a\.t_\d`, `a\.t_\d+`} {
		other, err := l.Set(cdc.Watch{cdc.Matching(expression): {"x"}, plain: {"y", "X"}})
		require.NoError(t, err)
		assert.Equal(t, i == 1, other)
		assert.Equal(t, []cdc.Table{plain, matched}[:2-i], l.Tables(nil))
		assert.Equal(t, []string{"x"}, l.Find(matched).Columns)
		assert.Equal(t, &Entry{Table: plain, Columns: []string{"y", "X"}}, l.Find(plain))
	}
}

func TestAnswersAreKeptWithinABound(t *testing.T) {
	l := listOf(t, Lowered, cdc.Watch{cdc.Matching(`a\.t_\d+`): nil})
	for i := range maxFound + 1 {
		l.Find(cdc.Table{Database: "b", Name: strconv.Itoa(i)})
	}
	assert.LessOrEqual(t, len(l.found), maxFound)
	database, name := []byte("a"), []byte("T_123456789012345678901234567890123456789")
	assert.Zero(t, testing.AllocsPerRun(10, func() { l.FindBytes(database, name) }))
}
