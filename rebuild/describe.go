package rebuild

import (
	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// RuleInfo says how a rule is bound to its tables.
type RuleInfo struct {
	Name      string
	Table     cdc.Table
	Templates []TemplateInfo
	// CaseInsensitive lists the key columns whose collation ignores case while a template keeps it.
	CaseInsensitive []string
	// Cascades lists the foreign keys through which the rule's rows change unlogged.
	Cascades   []CascadeInfo
	Statements []Statement
	// Version changes with anything in the rule that workers must agree on.
	// Meaning does too, but not with an edit that only writes the rule in another way.
	Version, Meaning string
	// Trouble says why a service would set the rule aside, if it would, and Fix what to do about that.
	Trouble, Fix string
	// Servers names those that the rule's watermark waits for, and Unreached those of them whose tables are not known.
	Servers, Unreached []string
	// Tables lists the rule's own, of which Table is the first that fits.
	Tables []TableInfo
	// Misfits lists the tables, of the rule or its dependencies, that do not fit while the others go on.
	Misfits []TableInfo
}

// TableInfo describes one table on one server.
type TableInfo struct {
	// Server is empty where there is only one, without a name.
	Server string
	Table  cdc.Table
	// Problem says why it does not fit the rule, if it does not.
	Problem string
}

// String returns "database.name", and " on server" if that has a name.
func (t TableInfo) String() string {
	return plan.Place{Server: t.Server, Table: t.Table}.String()
}

func infoOf(s *plan.Shard) TableInfo {
	info := TableInfo{Server: s.ID.Server, Table: s.Definition.Table}
	if s.IsMisfit() {
		info.Problem = s.Problem()
	}
	return info
}

// TemplateInfo describes one of a rule's keys.
type TemplateInfo struct {
	// Text is as written, and Pattern a glob for SCAN that matches at least the keys that it Owns.
	Text, Pattern string
	Owns          func(key string) bool
	// Patterns returns those that a worker's index would list a key under. It returns none unless the template has a *.
	Patterns func(key string) []string
	// ACLPattern is Pattern for an ACL.
	ACLPattern string
}

// CascadeInfo describes a foreign key whose changes to Child the server does not log.
type CascadeInfo struct {
	Parent, Child cdc.Table
	// Sweeps says that a change in Parent does not tell which keys it dirties.
	Sweeps bool
}

// Statement is a query that a rule narrows to some keys or rows, with made-up arguments.
type Statement struct {
	// Field is the field of the rule that it comes from, named as in a [Problem].
	Field string
	SQL   string
	Args  []any
	// Server is where it runs. A rule with many tables has statements for one of each kind on each server.
	Server string
}

// Describe returns the rules, in order.
func (p *Plan) Describe() []RuleInfo {
	return plan.Map(p.binder.Plan().Rules, func(r *plan.Rule) RuleInfo {
		_, identity := r.Fingerprint()
		var first cdc.Table
		if r.First() != nil {
			first = r.First().Definition.Table
		}
		return RuleInfo{
			Servers: plan.Map(r.Servers, func(s plan.Server) string { return s.Name }), Unreached: r.Unreached,
			Tables: plan.Map(r.Shards, infoOf), Misfits: plan.Map(r.Misfits, infoOf),
			Name: r.Name, Table: first, CaseInsensitive: r.CaseInsensitive(), Version: identity, Meaning: state.Meaning(r.Meaning()).String(),
			Trouble: r.Trouble.Problem, Fix: r.Trouble.Fix,
			Templates: plan.Map(r.Templates, func(t *plan.Template) TemplateInfo {
				return TemplateInfo{t.Text.String(), t.Pattern(), t.Owns, t.Patterns, t.ACLPattern()}
			}),
			Cascades:   plan.Map(r.Cascades(), func(c plan.Cascade) CascadeInfo { return CascadeInfo(c) }),
			Statements: plan.Map(r.Statements(), func(s plan.Statement) Statement { return Statement(s) }),
		}
	})
}
