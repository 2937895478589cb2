//go:build !byaddress

package chaos_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// reloadFaults give some processes other rules by SIGHUP, and then the usual ones again.
func (w *world) reloadFaults() []fault {
	faults := []fault{
		// If Redis lost its state meanwhile, the rule would come back as a new one, whose keys are not checked.
		{name: "a rule is taken out and put back", spares: []target{ofRedis}, strike: func(w *world) func() { return w.leaveOut(w.members, w.someRule()) }},
		{name: "one process lacks a rule", strike: func(w *world) func() { return w.leaveOut([]*member{w.someWorker()}, w.someRule()) }},
		{name: "a rule is changed and changed back", sweeps: []string{"part"}, strike: func(w *world) func() { return w.changePart(w.members) }},
		{name: "workers disagree on a rule", sweeps: []string{"part"}, strike: func(w *world) func() { return w.changePart([]*member{w.someWorker()}) }},
		{name: "a rule is added and removed", strike: addRule},
		{name: "a reload is refused", ridden: true, strike: func(w *world) func() {
			m := pick(w, w.members)
			w.withRules(w.Config.Rules+"\n- {name: mistaken, table: nowhere, key: 'nowhere:{id}'}", func() {
				w.configureFor(m)
				w.FailToReload(w.t, m.Process)
			})
			return func() {}
		}},
	}
	if w.layout.kafka {
		faults = append(faults, fault{name: "the readers lack a rule", sweeps: []string{"product"}, strike: func(w *world) func() {
			heal := w.reload(w.choose(func(m *member) bool { return m.role == "reader" }), w.rulesWithout("product"))
			testenv.Eventually(w.t, "a mark that does not cover the rule", func() bool { return w.State(w.t, "product").Uncovered })
			return w.holdUpLookups(heal)
		}})
	}
	for i := range faults {
		faults[i].target, faults[i].longest = ofRules, 2*briefly
	}
	return faults
}

// someRule returns one whose tables and columns others need too, so that the readers go on publishing them.
func (w *world) someRule() string {
	return pick(w, []string{"leased", "page", "hot", "row", "zset", "served"})
}

// someWorker returns a process that applies changes.
func (w *world) someWorker() *member {
	if !w.layout.kafka {
		return w.activeReader(pick(w, w.mysqls))
	}
	return pick(w, w.choose(func(m *member) bool { return m.role == "worker" }))
}

func (w *world) rulesWithout(rule string) string {
	rules := regexp.MustCompile(`\n- \{name: `+rule+`,.*(\n .*)*`).ReplaceAllString(w.Config.Rules, "")
	require.NotEqual(w.t, w.Config.Rules, rules)
	return rules
}

func (w *world) leaveOut(members []*member, rule string) (heal func()) {
	w.t.Logf("    the rule is %s", rule)
	defer w.othersGoOn(rule)
	return w.reload(members, w.rulesWithout(rule))
}

// changePart gives a rule a version that counts as another, though its values are the same.
func (w *world) changePart(members []*member) (heal func()) {
	defer w.othersGoOn("part")
	return w.reload(members, strings.Replace(w.Config.Rules, "{name: part,", "{name: part, where: id >= 0,", 1))
}

// addRule checks that a rule which has never run is backfilled.
func addRule(w *world) func() {
	w.added++
	name := fmt.Sprint("added_", w.added)
	rule := fmt.Sprintf("\n- {name: %s, SOURCE table: links.offers, key: 'added:%d:{product_id}', rebuild: always, type: string, value: brand_id}", name, w.added)
	heal := w.reload(w.members, w.Config.Rules+w.mysqls[0].asSourceOf(rule))
	w.CatchUp(w.t, name)
	prefix := fmt.Sprintf("added:%d:", w.added)
	w.Compare(w.t, rig.Truth{Pattern: prefix + "*", Query: "SELECT CONCAT('" + prefix + "', product_id), brand_id FROM links.offers", Complete: true})
	return heal
}

func (w *world) withRules(rules string, do func()) {
	usual := w.Config.Rules
	defer func() { w.Config.Rules = usual }()
	w.Config.Rules = rules
	do()
}

// reload returns once the members have taken up some rules. Other faults may keep them from taking up the usual ones at once when it is healed.
func (w *world) reload(members []*member, rules string) (heal func()) {
	w.withRules(rules, func() {
		for _, m := range members {
			w.hangUp(m)
		}
	})
	w.awaitReloads()
	var signalled []*rig.Process
	for _, m := range members {
		signalled = append(signalled, m.Process)
	}
	return func() {
		for _, m := range members {
			if !m.dead && slices.Contains(signalled, m.Process) { // A process that starts has the usual rules.
				w.hangUp(m)
			}
		}
	}
}

func (w *world) hangUp(m *member) {
	w.configureFor(m)
	m.reloadingFrom = len(m.Log(w.t))
	w.HangUp(w.t, m.Process)
}

func (w *world) awaitReloads() {
	for _, m := range w.choose(func(m *member) bool { return m.reloadingFrom > 0 }) {
		var log string
		testenv.Eventually(w.t, "a reload to end", func() bool {
			log = m.Log(w.t)[m.reloadingFrom:]
			return strings.Contains(log, rig.Reloaded) || strings.Contains(log, rig.NotReloaded)
		})
		assert.NotContains(w.t, log, rig.NotReloaded)
		m.reloadingFrom = 0
	}
}
