package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
)

func (c *checker) checkBinlog(ctx context.Context) ([]Finding, error) {
	findings, err := c.inspectBinlog(ctx)
	for _, s := range []struct {
		name, want string
		severity   Severity
		follows    string
	}{
		{"binlog_format", "ROW", Problem, "writes are logged as text, which names no rows, so each one sweeps every key of its rules"},
		{"binlog_row_image", "FULL", Advice, "a change whose row lacks a key's column sweeps every key of its rule"},
		{"binlog_row_metadata", "FULL", Advice, "the binlog names no columns, so changes read late, after their table was altered, cause a sweep"},
	} {
		if have, known := c.variables[s.name]; known && have != s.want {
			findings = append(findings, Finding{
				Severity: s.severity, Found: fmt.Sprintf("%s is %s", s.name, have), Follows: s.follows, Fix: c.set(s.name, "'"+s.want+"'"),
			})
		}
	}
	if err != nil {
		return findings, err
	}
	return orFine(findings, "it can be read, and logs whole rows"), nil
}

// set returns the statement that changes a global variable for good.
func (c *checker) set(name, value string) string {
	if strings.Contains(c.variables["version"], "MariaDB") {
		return fmt.Sprintf("SET GLOBAL %s = %s; and put it in the server's option file", name, value)
	}
	return fmt.Sprintf("SET PERSIST %s = %s;", name, value)
}

// inspectBinlog tries the binlog as a reader would.
func (c *checker) inspectBinlog(ctx context.Context) ([]Finding, error) {
	options := binlog.Options{Name: c.cfg.Name, MySQL: c.mysql, Replicas: connect.Replicas(c.cfg)}
	if c.plan != nil {
		options.Watch = func(context.Context) (cdc.Watch, error) { return c.plan.Watch(), nil }
	}
	info, refusal := binlog.Inspect(ctx, options)
	if refusal == nil {
		c.source = &info
		return nil, nil
	}
	if held, err := c.privileges(ctx); err == nil && held.missing() != "" && c.variables["log_bin"] == "ON" {
		return nil, errors.New("reading it needs the missing grants")
	}
	found := Finding{Severity: Problem, Found: refusal.Error(), Follows: "no change can be read"}
	// The reader's errors end with their fix.
	if cause := errors.Unwrap(refusal); cause != nil {
		if fix, ok := strings.CutPrefix(found.Found, cause.Error()+": "); ok {
			found.Found, found.Fix = cause.Error(), fix
		}
	}
	return []Finding{found}, nil
}
