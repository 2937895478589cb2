package display

import (
	"fmt"

	"github.com/rebuilder/rebuilder/rebuild"
)

// Misfits names the first few of some tables that do not fit their rule, and says what is wrong with the first.
func Misfits(tables []rebuild.TableInfo) string {
	names, problem := Some(tables, rebuild.TableInfo.String), tables[0].Problem
	if len(tables) == 1 {
		return Plain(fmt.Sprintf("%s does not fit: %s", names, problem))
	}
	return Plain(fmt.Sprintf("%d tables do not fit: %s. For the first: %s", len(tables), names, problem))
}
