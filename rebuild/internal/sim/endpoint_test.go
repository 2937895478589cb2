package sim

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

func hasLoader(rule *plan.Rule) bool { return rule.Loader != nil }

// endpoint is the application's loader. It fails apart from MySQL.
type endpoint struct{ database }

func (e endpoint) Load(ctx context.Context, rule *plan.Rule, keys []plan.Key, _ write.Reading, visit func(int, []string) error) error {
	found, err := e.ask(ctx, toLoader, "the loader, for "+strings.Join(plan.Names(keys), " "))
	if err != nil {
		return write.EndpointError{Name: "the application", Err: err}
	}
	for _, r := range found {
		if at := slices.Index(plan.Names(keys), keyOf(rule, r.id)); at >= 0 && err == nil {
			err = visit(at, []string{strconv.Itoa(r.version)})
		}
	}
	return err
}
