package doctor

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
)

// Logs should outlast a night's outage, and the fixes ask for a weekend's.
const (
	minRetention  = 24 * time.Hour
	goodRetention = 72 * time.Hour
)

func (c *checker) checkRetention(ctx context.Context) ([]Finding, error) {
	// RDS purges by a setting of its own, where NULL means at once.
	var hours sql.NullInt64
	err := c.db.QueryRowContext(ctx, "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'").Scan(&hours)
	if err == nil {
		fix := fmt.Sprintf("CALL mysql.rds_set_configuration('binlog retention hours', %.0f);", goodRetention.Hours())
		return judgeRetention(time.Duration(hours.Int64)*time.Hour, fix), nil
	}
	if strings.Contains(c.variables["basedir"], "rdsdbbin") {
		return []Finding{skipped("RDS hides its setting from this user; see CALL mysql.rds_show_configuration")}, nil
	}
	seconds, _ := strconv.ParseFloat(c.variables["binlog_expire_logs_seconds"], 64)
	if days, _ := strconv.ParseFloat(c.variables["expire_logs_days"], 64); seconds == 0 {
		seconds = days * 24 * 3600
	}
	if seconds == 0 || c.variables["binlog_expire_logs_auto_purge"] == "OFF" {
		return []Finding{fine("binlogs do not expire")}, nil
	}
	return judgeRetention(time.Duration(seconds)*time.Second, c.set("binlog_expire_logs_seconds", fmt.Sprint(goodRetention.Seconds()))), nil
}

func judgeRetention(kept time.Duration, fix string) []Finding {
	found := "binlogs are kept for " + span(kept)
	if kept >= minRetention {
		return []Finding{fine("%s", found)}
	}
	return []Finding{{
		Severity: Advice, Found: found, Fix: fix,
		Follows: "a reader that is down for longer loses its place, and every rule is swept",
	}}
}

// span writes a duration in its largest sensible unit.
func span(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return display.Count(int(d.Hours()/24), "day")
	case d >= time.Hour:
		return display.Count(int(d.Hours()), "hour")
	default:
		return display.Count(int(d.Minutes()), "minute")
	}
}
