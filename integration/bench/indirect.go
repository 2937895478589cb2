package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/localserver"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// fanOut changes one row that leads to many keys through a link table, and one that leads to a tenth of them.
func (b *bench) fanOut(ctx context.Context) error {
	large := b.scaled(200_000)
	small := large / 10
	work, beside := "One row that fans out to "+figure(float64(large))+" keys", "one with "+figure(float64(small))
	read, took := b.compare(work, beside, "rows read for a key, recheck included", atMost(1.25)), b.compare(work, beside, "µs a key", atMost(1.25))
	err := execute(ctx, b.db, "CREATE TABLE brands (id INT PRIMARY KEY, v INT)", fmt.Sprintf("INSERT INTO brands VALUES (%d, 0), (%d, 0)", small, large),
		"CREATE TABLE offers (id INT AUTO_INCREMENT PRIMARY KEY, brand_id INT, product_id BIGINT, KEY (brand_id))",
		fmt.Sprintf("INSERT INTO offers (brand_id, product_id) SELECT %d, n FROM %s", small, numbers(small)),
		fmt.Sprintf("INSERT INTO offers (brand_id, product_id) SELECT %d, n FROM %s", large, numbers(large)))
	if err != nil {
		return err
	}
	s, err := b.startService(ctx, itemRule+`    depends_on: [{table: brands, keys: "SELECT product_id AS id FROM offers WHERE brand_id = {id}"}]`)
	if err != nil {
		return err
	}
	type figures struct{ rows, micros float64 }
	changes := 0
	side := func(count int, into *figures) func() error {
		return func() error {
			before, err := b.mysqlCount(ctx, "Innodb_rows_read")
			if err = errors.Join(err, b.cacheAll(ctx, count)); err != nil {
				return err
			}
			began := time.Now()
			if err := execute(ctx, b.db, fmt.Sprint("UPDATE brands SET v = v + 1 WHERE id = ", count)); err != nil {
				return err
			}
			err = await(ctx, "the last key", time.Millisecond, func() (bool, error) { return b.rdb.Exists(ctx, key(count-1)).Val() == 0, nil })
			into.micros, changes = float64(time.Since(began).Microseconds())/float64(count), changes+1
			err = errors.Join(err, s.awaitWatermark(ctx, time.Now()), b.requireEmpty(ctx), s.settle(ctx, changes))
			after, afterErr := b.mysqlCount(ctx, "Innodb_rows_read")
			into.rows = (after - before) / float64(count)
			return errors.Join(err, afterErr)
		}
	}
	var ours, theirs figures
	return b.rounds(0, func() {
		read.add(ours.rows, theirs.rows)
		took.add(ours.micros, theirs.micros)
	}, side(large, &ours), side(small, &theirs))
}

// cascades deletes a user each second on MySQL 8.4, which does not log that their orders go with them.
func (b *bench) cascades(ctx context.Context) (err error) {
	const seconds, ordersEach = 20, 10
	orders := max(b.scaled(50_000), b.repeats*seconds*ordersEach)
	c := b.compare("A cascade each second on MySQL 8.4, "+figure(float64(orders))+" keys cached", "a limit", "s stale at most", atMost(1))
	older := *b
	if older.mysql, err = localserver.StartMySQL(ctx, "8.4"); err != nil {
		return err
	}
	b.atEnd = append(b.atEnd, older.mysql.Close)
	if older.db, err = createDatabase(ctx, older.mysql.Addr()); err != nil {
		return err
	}
	defer older.db.Close()
	if _, err = createItems(ctx, older.db, orders); err != nil {
		return err
	}
	err = execute(ctx, older.db, "CREATE TABLE users (id INT PRIMARY KEY)", "INSERT INTO users SELECT n FROM "+numbers(orders/ordersEach+1),
		fmt.Sprint("UPDATE items SET stock = id DIV ", ordersEach), "ALTER TABLE items ADD FOREIGN KEY (stock) REFERENCES users (id) ON DELETE CASCADE")
	if err != nil {
		return err
	}
	s, err := older.startService(ctx, itemRule)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := b.cacheAll(ctx, orders); err != nil {
		return err
	}
	for round := range b.repeats {
		stale, errs := make([]float64, seconds), make([]error, seconds)
		var waiting sync.WaitGroup
		for i := range seconds {
			user := round*seconds + i
			waiting.Go(func() {
				began, gone := time.Now(), keys(user*ordersEach, (user+1)*ordersEach)
				errs[i] = errors.Join(execute(ctx, older.db, fmt.Sprint("DELETE FROM users WHERE id = ", user)),
					await(ctx, "a user's orders", 20*time.Millisecond, func() (bool, error) { return b.rdb.Exists(ctx, gone...).Val() == 0, nil }))
				stale[i] = time.Since(began).Seconds()
			})
			_ = outage.Sleep(ctx, time.Second) // The waits see that ctx has ended.
		}
		if waiting.Wait(); errors.Join(errs...) != nil {
			return errors.Join(errs...)
		}
		c.add(slices.Max(stale), 10)
	}
	if kept := keys(b.repeats*seconds*ordersEach, orders); len(kept) > 0 && b.rdb.Exists(ctx, kept...).Val() != int64(len(kept)) {
		return errors.New("the keys of other orders went too")
	}
	return nil
}
