package repair

import (
	"slices"
	"sync"

	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// misfitLines is the most tables that are logged at once.
const misfitLines = 20

// misfits remembers those of a rule's tables that the operator has been told of.
type misfits struct {
	mu   sync.Mutex
	rule *plan.Rule
	told map[plan.Place]string
}

// WarnOfMisfits names each table that has stopped fitting the rule while others do, or is hidden, and says when all fit again.
func (j *Jobs) WarnOfMisfits() {
	m, rule, log := &j.misfits, j.rule(), j.Telemetry.Log
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rule == rule || !rule.Fits() {
		return
	}
	now, fresh := map[plan.Place]string{}, 0
	for _, s := range rule.Misfits {
		if now[s.Place()] = s.Problem(); m.told[s.Place()] == s.Problem() {
			continue
		}
		if fresh++; fresh <= misfitLines {
			log.Warn("a table does not fit the rule: nothing is loaded from it, and the other tables go on", "table", s.Place().String(), "cause", s.Problem())
		}
	}
	for _, id := range rule.Hidden {
		if m.rule == nil || !slices.Contains(m.rule.Hidden, id) {
			log.Warn("a table matches the rule, and is left out since the user may not read it", "table", id.String(), "fix", plan.GrantFix)
		}
	}
	if fresh > misfitLines {
		log.Warn("more tables do not fit the rule; see rebuilder doctor", "tables", fresh-misfitLines)
	}
	if len(now) == 0 && len(m.told) > 0 {
		log.Info("every table fits the rule again")
	}
	m.rule, m.told = rule, now
}
