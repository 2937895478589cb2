//go:build long

package scaffold_test

import "testing"

func TestAThousandTablesTakeFewQueries(t *testing.T) { searchMany(t, 1000) }
