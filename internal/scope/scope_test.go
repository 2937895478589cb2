package scope

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

func TestAScopeKeepsAnyTenantsNameOnce(t *testing.T) {
	odd, acme := tablepattern.Groups{"tenant": "a b|c&d=é", "n": ""}, tablepattern.Groups{"tenant": "acme"}
	both := Tenant(odd).With(Tenant(acme)).With(Tenant(odd))
	assert.ElementsMatch(t, []tablepattern.Groups{odd, acme}, both.Tenants())
	assert.NotContains(t, both, "|", "that divides the scopes of a job")
	assert.Equal(t, Whole, both.With(Whole))
	assert.Equal(t, []tablepattern.Groups{{}}, Whole.Tenants())
}

func TestTooManyTenantsMakeItWhole(t *testing.T) {
	all := Tenant(tablepattern.Groups{"n": "0"})
	for n := 1; n < MaxParts; n++ {
		all = all.With(Tenant(tablepattern.Groups{"n": strconv.Itoa(n)}))
	}
	assert.Len(t, all.Tenants(), MaxParts)
	assert.Equal(t, Whole, all.With(Tenant(tablepattern.Groups{"n": "more"})))
}
