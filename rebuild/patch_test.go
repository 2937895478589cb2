package rebuild

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func scoresTable(rows int) string {
	return "CREATE TABLE scores (board INT, player INT, points INT, PRIMARY KEY (board, player)); INSERT INTO scores SELECT 1, n, n FROM " + numbers(rows)
}

// patched applies a change until it is patched in, since a busy machine may turn any one rebuild into a delete.
func (b *fixture) patched(w *Worker, row string, before func()) {
	testenv.Eventually(b, "the change is patched in", func() bool {
		b.settle(w)
		before()
		patched, slow := counted(w, 0, metrics(w).Keys, "patched"), fallbacks(w, "slow")
		b.apply(w, b.updated("scores", row))
		return counted(w, 0, metrics(w).Keys, "patched") > patched && fallbacks(w, "slow") == slow
	})
}

func TestOneRowOfABigSortedSetCostsFewRowReads(t *testing.T) {
	const rows = 100_000
	b := newFixture(t, scoresTable(rows), Rule{
		Name: "board", Table: "scores", Keys: []string{"board:{board}"}, Rebuild: Always, Type: ZSet, Member: "player", Score: "points", Recheck: Off,
	})
	w := b.running(Options{Queries: 1})
	if size, ttl := b.rdb.ZCard(t.Context(), "board:1").Val(), b.rdb.TTL(t.Context(), "board:1").Val(); size != rows || ttl != -1 {
		t.Fatalf("the key has %d members, and a TTL of %v", size, ttl)
	}
	b.loggedOnce("the rule makes bigkeys")

	// With one connection in the pool, which is never replaced, its session counts all that the worker reads.
	w.db.SQL("").SetConnMaxLifetime(0)
	w.db.SQL("").SetMaxOpenConns(1)
	testenv.Eventually(t, "the other connections to close", func() bool { return w.db.SQL("").Stats().OpenConnections <= 1 })
	b.db.Exec(t, "UPDATE scores SET points = -5 WHERE player = 77; DELETE FROM scores WHERE player = 78")
	for _, player := range []string{"77", "78"} {
		var before int
		b.patched(w, "board=1 player="+player, func() { b.mark(w); before = b.rowReads(w) })
		if reads := b.rowReads(w) - before; reads < 1 || reads >= 1000 {
			t.Errorf("the change to player %s cost %d row reads", player, reads)
		}
	}
	if score, size := b.rdb.ZScore(t.Context(), "board:1", "77").Val(), b.rdb.ZCard(t.Context(), "board:1").Val(); score != -5 || size != rows-1 {
		t.Errorf("the score is %v, among %d members", score, size)
	}
}

func (b *fixture) rowReads(w *Worker) (reads int) {
	rows, err := w.db.SQL("").QueryContext(b.Context(), "SHOW SESSION STATUS LIKE 'Handler_read%'")
	b.ok(err)
	defer rows.Close()
	for rows.Next() {
		var (
			name string
			n    int
		)
		b.ok(rows.Scan(&name, &n))
		reads += n
	}
	b.ok(rows.Err())
	return reads
}

func TestASplitHashIsLoadedAndPatchedPartByPart(t *testing.T) {
	const rows, parts = 1000, 8
	b := newFixture(t, scoresTable(rows), Rule{
		Name: "board", Table: "scores", Keys: []string{"board:{board}"}, Rebuild: Always, Type: Hash, Member: "player", Value: "points", Split: parts, Recheck: Off,
	})
	w := b.running(Options{})
	b.db.Exec(t, "UPDATE scores SET points = -5 WHERE player = 77")
	b.patched(w, "board=1 player=77", func() {})

	found := 0
	for part := range parts {
		for player, points := range b.rdb.HGetAll(t.Context(), fmt.Sprint("board:1:", part)).Val() {
			found++
			if want := map[bool]string{true: "-5", false: player}[player == "77"]; points != want || keytmpl.Shard(player, parts) != part {
				t.Errorf("part %d has %s=%s", part, player, points)
			}
		}
	}
	if found != rows {
		t.Errorf("the parts have %d members", found)
	}
}

func TestACollectionThatShrinksGetsItsTTLBackAndLeavesNothingAside(t *testing.T) {
	b := newFixture(t, scoresTable(3000), Rule{
		Name: "board", Table: "scores", Keys: []string{"board:{board}"}, Rebuild: Always, Type: List, Member: "player", OrderBy: "points DESC", Recheck: Off,
	})
	w := b.running(Options{Bigkeys: Bigkeys{Members: 100}})
	for i, player := range b.rdb.LRange(t.Context(), "board:1", 0, -1).Val() {
		if player != strconv.Itoa(2999-i) {
			t.Fatalf("place %d of a list built in chunks has %s", i, player)
		}
	}
	b.db.Exec(t, "DELETE FROM scores WHERE player > 1")
	b.apply(w, b.updated("scores", "board=1"))
	b.settle(w)
	if list, ttl := b.rdb.LRange(t.Context(), "board:1", 0, -1).Val(), b.rdb.TTL(t.Context(), "board:1").Val(); fmt.Sprint(list) != "[1 0]" || ttl <= 0 {
		t.Errorf("the list is %v, with a TTL of %v", list, ttl)
	}
	testenv.Eventually(t, "the old list is drained", func() bool { return testutil.ToFloat64(metrics(w).Drained) == 3000 && b.count("*:aside:*") == 0 })
}

func TestAGroupWhoseRowsDecideOnEachOtherIsNotPatched(t *testing.T) {
	b := newFixture(t, scoresTable(3)+"; UPDATE scores SET points = 5", Rule{
		Name: "best", Table: "scores", Keys: []string{"best:{board}"}, Rebuild: Always, Type: Set, Member: "player", Recheck: Off,
		Where: "points = (SELECT MAX(points) FROM scores s WHERE s.board = scores.board)",
	})
	w := b.running(Options{Bigkeys: Bigkeys{Members: 2}})
	b.db.Exec(t, "INSERT INTO scores VALUES (1, 9, 6)")
	b.apply(w, b.inserted("scores", "board=1 player=9"))
	if b.settle(w); fmt.Sprint(b.rdb.SMembers(t.Context(), "best:1").Val()) != "[9]" {
		t.Errorf("the set is %v", b.rdb.SMembers(t.Context(), "best:1").Val())
	}
}

func TestASplitHashThatAnApplicationRemovedGetsEveryPartBack(t *testing.T) {
	const parts = 4
	b := newFixture(t, scoresTable(100), Rule{
		Name: "board", Table: "scores", Keys: []string{"board:{board}"}, Rebuild: Always, Type: Hash, Member: "player", Value: "points", Split: parts, Recheck: Off,
	})
	w := b.running(Options{})
	b.ok(b.rdb.Del(t.Context(), "board:1:0", "board:1:1", "board:1:2", "board:1:3").Err())
	b.apply(w, b.updated("scores", "board=1 player=77"))
	if b.settle(w); b.count("board:1:*") != parts {
		t.Errorf("%d parts are back", b.count("board:1:*"))
	}
}

func TestAMemberThatIsTooBigIsNotPatchedIn(t *testing.T) {
	b := newFixture(t, "CREATE TABLE notes (book INT, page INT, body TEXT, PRIMARY KEY (book, page)); INSERT INTO notes SELECT 1, n, 'a' FROM "+numbers(10), Rule{
		Name: "book", Table: "notes", Keys: []string{"book:{book}"}, Rebuild: Always, Type: Hash, Member: "page", Value: "body", Recheck: Off,
	})
	w := b.running(Options{Bigkeys: Bigkeys{Members: 5, MaxBytes: 100}})
	b.db.Exec(t, "UPDATE notes SET body = REPEAT('a', 101) WHERE page = 3")
	b.apply(w, b.updated("notes", "book=1 page=3"))
	if b.settle(w); b.count("book:1") != 0 {
		t.Error("the key is still cached")
	}
	b.loggedOnce("too big to cache")
}
