package doctor

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

func checkLazyFreeing(ctx context.Context, node redis.UniversalClient) ([]Finding, error) {
	settings, err := node.ConfigGet(ctx, "lazyfree-lazy-*").Result()
	if err != nil {
		return nil, withheld("CONFIG; see lazyfree-lazy-* in the service's own settings", err)
	}
	if len(settings) == 0 {
		return nil, errors.New("the server does not show lazyfree-lazy-*")
	}
	var off []string
	for _, name := range []string{"lazyfree-lazy-eviction", "lazyfree-lazy-expire", "lazyfree-lazy-server-del", "lazyfree-lazy-user-del"} {
		if settings[name] == "no" {
			off = append(off, name)
		}
	}
	if len(off) == 0 {
		return []Finding{fine("big values are freed in the background")}, nil
	}
	return []Finding{{
		Severity: Advice, Found: "lazy freeing is off: " + strings.Join(off, ", "),
		Follows: "a big collection that expires, or is evicted, overwritten or deleted by an application, stalls every client",
		Fix:     "CONFIG SET " + strings.Join(off, " yes ") + " yes",
	}}, nil
}
