package rebuild

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeysThatOnlyOneTablesTypeCanMakeLeaveWithIt(t *testing.T) {
	s := newSite(t, `CREATE TABLE order_0 (id INT PRIMARY KEY, buyer INT, note VARCHAR(9)); CREATE TABLE order_1 (id VARCHAR(9) PRIMARY KEY, buyer VARCHAR(9), note VARCHAR(9));
		INSERT INTO order_0 VALUES (1, 7, 'a'); INSERT INTO order_1 VALUES ('2', '7', 'b'), ('x', 'y', 'c')`, orderRule(Always), buyerRule()).run()
	assert.Equal(t, "buyer:7=1,2 buyer:y=x order:1=a order:2=b order:x=c", s.cache("[bo]*"))
	s.commit("INSERT INTO order_1 VALUES ('z', 'y', 'd'); DELETE FROM order_1 WHERE id = 'x'")
	assert.Equal(t, "buyer:7=1,2 buyer:y=z order:1=a order:2=b order:z=d", s.cache("[bo]*"))
	s.commit("DROP TABLE order_1")
	assert.Equal(t, "buyer:7=1 order:1=a", s.cache("[bo]*"))
}

func TestTablesOfTwoCharacterSetsGiveNoWrongOrder(t *testing.T) {
	s := newSite(t, `CREATE TABLE m_1 (id INT PRIMARY KEY, g INT, name VARCHAR(9) CHARSET latin1); CREATE TABLE m_2 (id INT PRIMARY KEY, g INT, name VARCHAR(9) CHARSET utf8mb4);
		INSERT INTO m_1 VALUES (1, 1, 'b'), (2, 1, 'z'), (3, 2, 'y'), (4, 2, 'x'); INSERT INTO m_2 VALUES (5, 1, 'a'), (6, 1, 'f'), (7, 3, '😀')`,
		Rule{Name: "list", Tables: `@\.m_\d`, Keys: []string{"l:{g}"}, Rebuild: Always, Type: List, Member: "id", OrderBy: "name"},
		Rule{Name: "name", Tables: `@\.m_\d`, Keys: []string{"n:{name}"}, Rebuild: Always, Type: String, Value: "id"},
	).run()
	assert.Equal(t, "l:2=4,3 l:3=7", s.cache("l:*"))
	e, err := s.Explain(t.Context(), "n:😀")
	require.NoError(t, err)
	assert.Len(t, e.Tables, 1)
	verdict, err := s.Verify(t.Context(), "name", VerifyOptions{})
	require.NoError(t, err)
	assert.Zero(t, verdict.Wrong)

	s.commit("ALTER TABLE m_1 CONVERT TO CHARACTER SET utf8mb4")
	assert.Equal(t, "l:1=5,1,6,2 l:2=4,3 l:3=7", s.cache("l:*"))
}

func TestAKeyMayHaveTheFormatOfAnyTable(t *testing.T) {
	s := newSite(t, forEach(2, orderTable)+"ALTER TABLE order_1 ADD extra INT; INSERT INTO order_0 VALUES (1, 7, 'a'); INSERT INTO order_1 VALUES (2, 7, 'b', 5)",
		Rule{Name: "order", Tables: `@\.order_\d`, Keys: []string{"order:{id}"}, Rebuild: Always})
	w := s.command()
	_, err := w.Backfill(t.Context(), "order", BackfillOptions{})
	require.NoError(t, err)
	require.Contains(t, s.get("order:2"), "extra")
	require.NoError(t, w.CheckExisting(t.Context()))
	s.rdb.Set(t.Context(), "order:1", `{"other":1}`, 0)
	assert.ErrorContains(t, w.CheckExisting(t.Context()), `"other"`)
}
