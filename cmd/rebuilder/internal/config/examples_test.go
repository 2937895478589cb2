package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

const repository = "../../../.."

var (
	yamlBlock = regexp.MustCompile("(?ms)^( *)```ya?ml\n(.*?)^ *```")
	// otherYAML marks YAML that is for Kubernetes, Grafana, Compose, Prometheus or Spring.
	otherYAML = regexp.MustCompile(`(?m)^(apiVersion|services|groups|scrape_configs|spring):`)
	fileField = regexp.MustCompile(`\b(password_file|ca|cert|key): +(\S+\.pem|/[^\s,}]+)`)
)

func TestEveryExampleInTheManualLoads(t *testing.T) {
	pages, err := filepath.Glob(repository + "/*.md")
	require.NoError(t, err)
	examples := 0
	for _, page := range append(pages, filesUnder(t, "docs", "*.md")...) {
		text, err := readText(page)
		require.NoError(t, err)
		for _, block := range yamlBlock.FindAllStringSubmatch(text, -1) {
			example := strings.ReplaceAll("\n"+block[2], "\n"+block[1], "\n")[1:]
			if !otherYAML.MatchString(example) {
				examples++
				assert.NoError(t, loadExample(t, completed(example)), "in %s:\n%s", page, example)
			}
		}
	}
	assert.Positive(t, examples)
}

func TestEveryDeployedConfigLoads(t *testing.T) {
	paths := append(filesUnder(t, "deploy", "rebuilder.yaml"), filesUnder(t, "examples", "rebuilder.yaml")...)
	assert.NotEmpty(t, paths)
	for _, path := range paths {
		text, err := readText(path)
		require.NoError(t, err)
		if !otherYAML.MatchString(text) {
			assert.NoError(t, loadExample(t, text), path)
		}
	}
}

func filesUnder(t *testing.T, folder, pattern string) (paths []string) {
	require.NoError(t, filepath.WalkDir(filepath.Join(repository, folder), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		matched, err := filepath.Match(pattern, entry.Name())
		if matched {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// completed gives a fragment the sections that it leaves out.
func completed(example string) string {
	if regexp.MustCompile(`\A(\s*#.*\n)*\s*- `).MatchString(example) {
		example = "rules:\n" + example
	}
	for section, stock := range map[string]string{"mysql": mysqlLine, "redis": redisLine, "rules": "rules: []\n"} {
		if !strings.Contains("\n"+example, "\n"+section+":") {
			example += stock
		}
	}
	return example
}

// loadExample supplies the files and variables that an example names.
func loadExample(t *testing.T, text string) error {
	dir, certs := t.TempDir(), testenv.NewCerts(t)
	files := map[string]string{"password_file": write(t, dir, "password", "p"), "ca": certs.CA, "cert": certs.ClientCert, "key": certs.ClientKey}
	text = fileField.ReplaceAllStringFunc(text, func(match string) string {
		field, _, _ := strings.Cut(match, ":")
		return field + ": " + files[field]
	})
	path := filepath.Join(dir, "rebuilder.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	_, err := load(path, exampleVariable, nil)
	return err
}

func exampleVariable(name string) (string, bool) {
	switch {
	case strings.Contains(name, "REDIS") && strings.HasSuffix(name, "URL"):
		return "redis://cache", true
	case name == "LOADER_URL":
		return "http://shop/cache/load", true
	case strings.HasSuffix(name, "URL"):
		return "mysql://u:p@db/shop", true
	case strings.HasSuffix(name, "PORT"):
		return "1234", true
	case strings.HasSuffix(name, "ADDR"), name == "LISTEN":
		return "host:1234", true
	default:
		return "value", regexp.MustCompile("PASSWORD|TOKEN|USER|HOST|BROKERS").MatchString(name)
	}
}
