package statement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/rebuilder/rebuilder/internal/sqltext"
)

const unparsedClause = "the table was altered in a way that could not be parsed"

// alteration sums up what the clauses of an ALTER TABLE did to the table's values.
type alteration struct {
	columns  []string // added, dropped, renamed or modified
	modified bool     // a column's values may have been converted
	relayout bool
	// rewritten is why any column may have changed, and rowsLost why rows may
	// have come or gone under the same columns.
	rewritten, rowsLost string
}

func (a *alteration) rewrite(reason string) { a.rewritten = cmp.Or(a.rewritten, reason) }

func (a *alteration) change(columns ...string) {
	for _, column := range columns {
		if !slices.ContainsFunc(a.columns, func(c string) bool { return strings.EqualFold(c, column) }) {
			a.columns = append(a.columns, column)
		}
	}
}

// read takes in one clause. Each is parsed alone, so that one which the parser
// rejects does not hide the others.
func (a *alteration) read(clause []sqltext.Token) {
	node, _ := sqltext.Parse("ALTER TABLE t", clause)
	parsed, ok := node.(*ast.AlterTableStmt)
	if !ok || len(clause) == 0 {
		a.readRejected(clause)
		return
	}
	for _, spec := range parsed.Specs {
		a.apply(spec)
	}
}

func (a *alteration) apply(spec *ast.AlterTableSpec) {
	switch spec.Tp {
	case ast.AlterTableAddColumns, ast.AlterTableDropColumn, ast.AlterTableRenameColumn,
		ast.AlterTableModifyColumn, ast.AlterTableChangeColumn:
		a.applyColumns(spec)
	case ast.AlterTableAddConstraint:
		a.applyConstraints(spec.Constraint)
	case ast.AlterTableOption:
		a.applyOptions(spec.Options)
	case ast.AlterTableDropPartition, ast.AlterTableTruncatePartition, ast.AlterTableExchangePartition,
		ast.AlterTableRepairPartition,
		ast.AlterTableReorganizePartition: // drops the rows that fit none of the new partitions
		a.rowsLost = "a partition of the table was dropped, truncated, reorganized or repaired"
	case ast.AlterTableImportTablespace, ast.AlterTableDiscardTablespace,
		ast.AlterTableImportPartitionTablespace, ast.AlterTableDiscardPartitionTablespace:
		a.rewrite("a tablespace of the table was discarded or imported")
	case ast.AlterTableDropPrimaryKey, ast.AlterTableDropIndex, ast.AlterTableRenameIndex, ast.AlterTableIndexInvisible,
		ast.AlterTableDropForeignKey, ast.AlterTableAlterCheck, ast.AlterTableDropCheck, ast.AlterTableAlterColumn,
		ast.AlterTableLock, ast.AlterTableAlgorithm, ast.AlterTableForce, ast.AlterTableOrderByColumns,
		ast.AlterTableEnableKeys, ast.AlterTableDisableKeys, ast.AlterTableWithValidation, ast.AlterTableWithoutValidation,
		ast.AlterTableSecondaryLoad, ast.AlterTableSecondaryUnload,
		ast.AlterTableAddPartitions, ast.AlterTableCoalescePartitions, ast.AlterTablePartition, ast.AlterTableRemovePartitioning,
		ast.AlterTableRebuildPartition, ast.AlterTableCheckPartitions, ast.AlterTableOptimizePartition:
		// These keep every value.
	default:
		a.rewrite(unparsedClause)
	}
}

func (a *alteration) applyColumns(spec *ast.AlterTableSpec) {
	for _, name := range []*ast.ColumnName{spec.OldColumnName, spec.NewColumnName} {
		if name != nil {
			a.change(name.Name.O)
		}
	}
	for _, column := range spec.NewColumns {
		a.change(column.Name.Name.O)
		if slices.ContainsFunc(column.Options, func(o *ast.ColumnOption) bool { return o.Tp == ast.ColumnOptionPrimaryKey }) {
			a.newPrimaryKey()
		}
	}
	a.applyConstraints(spec.NewConstraints...)
	appended := spec.Tp == ast.AlterTableAddColumns && (spec.Position == nil || spec.Position.Tp == ast.ColumnPositionNone)
	a.relayout = a.relayout || !appended
	a.modified = a.modified || spec.Tp == ast.AlterTableModifyColumn || spec.Tp == ast.AlterTableChangeColumn
}

func (a *alteration) applyConstraints(constraints ...*ast.Constraint) {
	if slices.ContainsFunc(constraints, func(c *ast.Constraint) bool { return c.Tp == ast.ConstraintPrimaryKey }) {
		a.newPrimaryKey()
	}
}

// newPrimaryKey is not harmless: it turns NULLs into zeros, and gives rows another order.
func (a *alteration) newPrimaryKey() { a.rewrite("the table was given a new primary key") }

func (a *alteration) applyOptions(options []*ast.TableOption) {
	for _, option := range options {
		switch {
		case option.Tp == ast.TableOptionCharset && option.UintValue == ast.TableOptionCharsetWithConvertTo:
			a.rewrite("the table was converted to another character set")
		case option.Tp == ast.TableOptionEngine && !keepsRows(option.StrValue):
			a.rewrite("the table was moved to an engine that may not keep its rows")
		case option.Tp == ast.TableOptionUnion, option.Tp == ast.TableOptionConnection:
			a.rewrite("the table now takes its rows from elsewhere")
		}
	}
}

func keepsRows(engine string) bool {
	return slices.Contains([]string{"innodb", "myisam", "aria", "rocksdb"}, strings.ToLower(engine))
}
