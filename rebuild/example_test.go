package rebuild_test

import (
	"context"
	"database/sql"
	"log"
	"os"
	"os/signal"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/rebuild"
)

// A program can embed what "rebuilder run" does without Kafka.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := keepUsersRight(ctx, os.Getenv("MYSQL_DSN"), redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})); err != nil {
		log.Print(err)
	}
}

func keepUsersRight(ctx context.Context, dsn string, rdb *redis.Client) error {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return err
	}
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	plan, err := rebuild.Compile(ctx, db, config.DBName, []rebuild.Rule{{Name: "user", Table: "users", Keys: []string{"user:{id}"}}})
	if err != nil {
		return err
	}
	worker, err := rebuild.NewWorker(rebuild.Options{Plan: plan, Name: "shop", MySQL: config, Redis: rdb})
	if err != nil {
		return err
	}
	defer worker.Close() //nolint:errcheck // Nothing is left to save.
	reader, err := binlog.NewReader(binlog.Options{
		Name: "shop", MySQL: config, Positions: worker.Positions(),
		Watch: func(ctx context.Context) (cdc.Watch, error) { return plan.Rewatch(ctx, db, []cdc.Table{{}}) },
		Rewatch: func(ctx context.Context, changed []cdc.Table) (cdc.Watch, error) {
			return plan.Rewatch(ctx, db, changed)
		},
	})
	if err != nil {
		return err
	}
	if err := worker.Prepare(ctx); err != nil {
		return err
	}
	return worker.Run(ctx, reader)
}
