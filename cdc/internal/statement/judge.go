package statement

import (
	"slices"
	"strings"
)

// judge finds the columns whose values may differ, once every clause is read. It
// returns the definition that the statement leaves, or nil if that is not known.
func (a *alteration) judge() *definition {
	if a.before == nil || a.entangled() {
		for _, e := range a.edits {
			a.distrust(e)
		}
		a.judgeTable(nil)
		return nil
	}
	after := *a.before
	after.columns = slices.Clone(after.columns)
	a.judgeTable(&after)
	edits := slices.DeleteFunc(slices.Clone(a.edits), a.idle)
	for _, e := range edits {
		a.redefine(&after, e)
	}
	after.columns = slices.DeleteFunc(after.columns, func(c column) bool { return c.name == "" })
	for _, e := range edits {
		a.place(&after, e)
	}
	return &after
}

// entangled reports whether two clauses name one column. Servers differ on what that does.
func (a *alteration) entangled() bool {
	seen := map[string]int{}
	for i, e := range a.edits {
		for _, name := range e.names() {
			name = strings.ToLower(name)
			if j, ok := seen[name]; ok && j != i && (!a.idle(e) || !a.idle(a.edits[j])) {
				return true
			}
			seen[name] = i
		}
	}
	return false
}

// idle reports whether a conditional clause found nothing to do.
func (a *alteration) idle(e edit) bool {
	switch {
	case !e.conditional:
		return false
	case a.makesPrimaryKey(e) && !a.keepsPrimaryKey(): // the key is made even if the column is not
		return false
	case e.from == "":
		return indexOf(a.before.columns, e.to) >= 0
	}
	return indexOf(a.before.columns, e.from) < 0
}

func (a *alteration) makesPrimaryKey(e edit) bool {
	return a.grammar.column(e.to, e.definition, "").primary
}

// distrust counts a clause as having changed the columns that it names.
func (a *alteration) distrust(e edit) {
	a.change(e.names()...)
	a.relayout = a.relayout || e.placed() || e.from != "" && !e.visibility.IsName()
	a.modified = a.modified || e.from != "" && len(e.definition) > 0
	if a.makesPrimaryKey(e) {
		a.newPrimaryKey()
	}
}

// redefine applies a clause to a column that the table has, and leaves it in its place. One that is dropped loses its name.
func (a *alteration) redefine(after *definition, e edit) {
	if e.from == "" {
		return
	}
	i := indexOf(a.before.columns, e.from)
	if i < 0 {
		a.rewrite(unexpectedColumns)
		return
	}
	old := a.before.columns[i]
	next := old
	if len(e.definition) > 0 {
		next = a.grammar.column(e.to, e.definition, after.collation)
		next.notNull = next.notNull || hasName(after.primary, e.from)
		a.modified = a.modified || !old.equals(next.dataType)
	}
	if e.visibility.IsName() {
		next.invisible = e.visibility.Is("INVISIBLE")
	} else {
		next.name = e.to // another case is another name in a result
	}
	untouched := len(e.definition) == 0 && next.invisible == old.invisible
	if next.name != old.name || a.makesPrimaryKey(e) || !untouched && !old.keeps(next) {
		a.distrust(e)
	}
	if !strings.EqualFold(next.name, old.name) && hasName(after.primary, old.name) {
		after.primary = nil
	}
	after.columns[i] = next
}

// place adds a new column, or moves one.
func (a *alteration) place(after *definition, e edit) {
	if e.from != "" && !e.placed() {
		return
	}
	from := indexOf(after.columns, e.to)
	if (from < 0) != (e.from == "") {
		a.rewrite(unexpectedColumns)
		return
	}
	c := a.grammar.column(e.to, e.definition, after.collation)
	if from >= 0 {
		c = after.columns[from]
		after.columns = slices.Delete(after.columns, from, from+1)
	}
	to := len(after.columns)
	if e.placed() {
		to = indexOf(after.columns, e.after) + 1
	}
	if to == 0 && e.after != "" {
		a.rewrite(unexpectedColumns)
	}
	if from < 0 && to == len(after.columns) { // appended, however that is written
		e.first, e.after = false, ""
	}
	if from != to {
		a.distrust(e)
	}
	after.columns = slices.Insert(after.columns, to, c)
}

func (a *alteration) keepsPrimaryKey() bool {
	return a.before != nil && len(a.before.primary) > 0 && !a.dropsPrimary &&
		!slices.ContainsFunc(a.edits, func(e edit) bool { return e.to == "" && hasName(a.before.primary, e.from) })
}

// judgeTable applies the clauses that are about no one column. After is nil if the definition is not known.
func (a *alteration) judgeTable(after *definition) {
	if a.ensuresPrimary && !a.keepsPrimaryKey() {
		a.newPrimaryKey()
	}
	if after != nil {
		after.collation = a.grammar.collationOf(a.encoding, after.collation)
		if a.dropsPrimary {
			after.primary = nil
		}
		if a.dropsPeriod {
			after.periods = nil
		}
		if after.partitions != nil && !a.repartitions {
			after.partitions = slices.Concat(after.partitions, a.partitions)
		} else {
			after.partitions = nil
		}
	}
	if slices.ContainsFunc(a.ensuredPeriods, func(name string) bool { return after == nil || !hasName(after.periods, name) }) {
		a.rewrite("the table was given a period, whose columns take no NULL")
	}
	if a.conversion == nil {
		return
	}
	target := a.grammar.collationOf(*a.conversion, "")
	differs := func(c column) bool { return c.base == "" || c.isText() && c.collation != target }
	if after == nil || len(a.edits) > 0 || a.encoding != (encodingClauses{}) || slices.ContainsFunc(after.columns, differs) {
		a.rewrite("the table was converted to another character set")
		return
	}
	after.collation = target
}
