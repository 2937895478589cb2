//go:build long

package binlog_test

import (
	"strings"
	"testing"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestAMatchingTableInADatabaseThatIsNotLoggedStopsTheReader(t *testing.T) {
	s := shards(t, cdc.Watch{cdc.Matching(`p\d\.o_\d+`): nil}, "--binlog-ignore-db=p9")
	r := s.start(t)
	s.Exec(t, "CREATE DATABASE p9; USE p9; CREATE TABLE o_1 (id INT); USE "+s.Name)
	testenv.Eventually(t, "the reader notices", func() bool { return strings.Contains(r.Status().Problem, "keeps the database p9 out") })
}
