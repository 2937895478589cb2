package rig

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"
)

// Fields is a mapping in the config. Each value is YAML on one line, such as "5" or "{rate: 0}".
type Fields map[string]string

// Config is the text of a rebuilder.yaml, less "listen", which each process has to itself.
type Config struct {
	// Top has the top-level fields other than those below.
	Top          Fields
	MySQL, Redis Fields
	// Servers, if set, is a list in place of MySQL.
	Servers []*Server
	// Kafka is nil for a config without it.
	Kafka Fields
	// Rules is the list under "rules:".
	Rules string
}

func (c Config) write(t testing.TB, path, listen string) {
	t.Helper()
	text := "listen: " + listen + "\n" + c.Top.lines("") + "mysql:\n" + c.mysqlLines() + "redis:\n" + c.Redis.lines("  ")
	if c.Kafka != nil {
		text += "kafka:\n" + c.Kafka.lines("  ")
	}
	require.NoError(t, os.WriteFile(path, []byte(text+"rules:\n"+c.Rules+"\n"), 0o600))
}

func (f Fields) lines(indent string) string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(f)) {
		fmt.Fprintf(&b, "%s%s: %s\n", indent, name, f[name])
	}
	return b.String()
}

// RuleNames lists the rules.
func (c Config) RuleNames(t testing.TB) []string {
	t.Helper()
	var rules []struct{ Name string }
	require.NoError(t, yaml.Unmarshal([]byte(c.Rules), &rules))
	names := make([]string, len(rules))
	for i, rule := range rules {
		names[i] = rule.Name
	}
	return names
}
