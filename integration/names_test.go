package integration_test

import (
	"fmt"
	"testing"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestAQuotedDatabaseMayHaveADotInItsName(t *testing.T) {
	rig.BothWays(t, func(t *testing.T, kafka bool) {
		db := testenv.MySQL(t)
		blog := schema.Quote(db.Name + ".example")
		db.Exec(t, fmt.Sprintf("CREATE DATABASE %s; CREATE TABLE %[1]s.posts (id INT PRIMARY KEY, v INT); INSERT INTO %[1]s.posts VALUES (1, 0), (2, 0)", blog))
		t.Cleanup(func() { db.Exec(t, "DROP DATABASE "+blog) })
		r := rig.New(t, rig.Options{MySQL: db, Kafka: kafka, Rules: fmt.Sprintf(`- {name: post, table: "%s.posts", key: "post:{id}"}`, blog)})
		db.Exec(t, "GRANT SELECT ON "+blog+".* TO "+r.Name)
		r.Start(t)
		r.Settle(t)
		r.Plant(t, "post:1", "post:2")
		db.Exec(t, "UPDATE "+blog+".posts SET v = 1 WHERE id = 1")
		r.CatchUp(t)
		r.Gone(t, "post:1")
		r.Kept(t, "post:2")
	})
}
