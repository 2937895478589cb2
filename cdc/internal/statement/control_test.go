package statement

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/schema"
)

func TestTransactionControlNeedsNoServer(t *testing.T) {
	t.Parallel()
	c, err := NewClassifier(nil, schema.Server{}, nil, nil)
	require.NoError(t, err)
	for text, want := range map[string]Effect{
		"BEGIN":                          {Control: Begin},
		"COMMIT":                         {Control: Commit},
		"COMMIT /* implicit */":          {Control: Commit},
		"ROLLBACK":                       {Control: Rollback},
		"SAVEPOINT `a`":                  {Control: Savepoint},
		"ROLLBACK TO `a`":                {Control: Savepoint},
		"XA START X'6A',X'',1":           {Control: XAStart, XID: "X'6a',X'',1"},
		"XA END 'j'":                     {Control: XAEnd, XID: "X'6a',X'',1"},
		"XA COMMIT X'6a',X'00ff',7":      {Control: XACommit, XID: XID([]byte("j"), []byte{0, 255}, 7)},
		"XA ROLLBACK X'',X'',4294967295": {Control: XARollback, XID: "X'',X'',4294967295"},
	} {
		got, err := c.Classify(t.Context(), &replication.QueryEvent{Query: []byte(text)})
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
}

func TestBeginAndCommitDoNotAllocate(t *testing.T) {
	c, err := NewClassifier(nil, schema.Server{}, nil, nil)
	require.NoError(t, err)
	for _, text := range []string{"BEGIN", "COMMIT"} {
		e := &replication.QueryEvent{Query: []byte(text)}
		assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = c.Classify(t.Context(), e) }))
	}
}
