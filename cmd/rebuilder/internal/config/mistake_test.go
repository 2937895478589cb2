package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/rebuild"
)

// lines returns each mistake as "line:column: message".
func lines(err error) (all []string) {
	mistakes, _ := errors.AsType[Mistakes](err)
	for _, m := range mistakes {
		all = append(all, fmt.Sprintf("%d:%d: %s", m.Line, m.Column, m.Message))
	}
	return all
}

func assertMistakes(t *testing.T, err error, want ...string) {
	t.Helper()
	if got := lines(err); assert.Len(t, got, len(want), "want %q", want) {
		for i := range want {
			assert.Contains(t, got[i], want[i])
		}
	}
}

func TestEveryMistakeIsReportedAtOnceInOrder(t *testing.T) {
	c, err := loadText(t, `mysql:
  url: mysql://u:p@db/shop
redis:
  url: redis://:${REDIS_PASSWORD}@cache
limits:
  querys: 2
rules:
  - name: user
    table: users
    key: "{id}:user"
    ttl: 300
  - name: page
    tabel: products
    key: page:{id}
    rebuild: sometimes
    rebuild: hot
`, nil)
	assertMistakes(t, err,
		`4:8: redis.url uses the environment variable REDIS_PASSWORD, which is not set`,
		`6:3: unknown field "querys" in limits (did you mean "queries"?)`,
		`10:10: rule "user": key "{id}:user" starts with a placeholder`,
		`11:10: rule "user": ttl has no unit; write 300s`,
		`13:5: rule "page": unknown field "tabel" (did you mean "table"?)`,
		`15:14: rule "page": rebuild is "sometimes"`,
		`16:5: rule "page": rebuild is already set on line 15`)
	assert.Contains(t, err.Error(), "rebuilder.yaml:4:8: redis.url")
	assert.True(t, c.HasMySQL())
	assert.Len(t, c.Rules, 2)
}

func TestOneMistakeInARuleGivesOneMessage(t *testing.T) {
	for fields, want := range map[string]string{
		"key: {id}":                                 `6:10: rule "r": key must be a template such as "user:{id}", but YAML reads this as a mapping or a list; if it is one value, put it in quotes`,
		"key: {id}:user":                            "put quotes round",
		"key: user: {id}":                           "6:10: this is not valid YAML",
		"key: [a:{id}, b:{id}]":                     "quotes",
		"key: *":                                    "quotes",
		"key: *all":                                 "put the value in quotes",
		"key: user:${id}":                           "write {id} if you mean a column",
		"key: user:${id|md5}":                       "starts no variable",
		"key: |\n      a\n      b":                  "line break",
		"key:":                                      `6:5: rule "r": key has no value`,
		"keys: a":                                   `(did you mean "key"?)`,
		"where: a":                                  `4:5: rule "r": a rule needs a key`,
		"key: [a, \"{id}\"]":                        `6:14: rule "r": key "{id}" starts`,
		"key: a\n    where: !deleted":               "put the value in quotes",
		"key: a\n\tttl: 1h":                         "tab",
		"key: a\n    tll: true":                     `(did you mean "ttl"?)`,
		"key: a\n    ttl: 0":                        "write none",
		"key: a\n    ttl: -1s":                      "must be a duration",
		"key: a\n    ttl: 999999999d":               "must be a duration",
		"key: a\n    jitter: 10":                    "write 10%",
		"key: a\n    hot_within: 0s":                "is zero",
		"key: a\n    columns: a, b":                 "must be a list",
		"key: a\n    columns: []":                   "is empty",
		"key: a\n    bloom: maybe":                  "must be one of false, true",
		"key: a\n    on_cascade: ignor":             `(did you mean "ignore"?)`,
		"key: a\n    <<: *nothing":                  "<< needs the alias",
		"key: a\n  - just text":                     "7:5: rule 2 must be a mapping",
		"key: a\n    depends_on: [b]":               "depends_on[0] must be a mapping",
		"key: a:{id}\n    bloom:\n      rate: 200%": `8:13: rule "r": the rate`,
		"key: a\n    rebuild: hot\n    type: set\n    membr: id":           `(did you mean "member"?)`,
		"key: a\n    rebuild: hot\n    type: ${T}\n    member: id":         "variable T",
		"key: a\n    depends_on:\n      - table: b\n      - map: {id: id}": `9:9: rule "r": a dependency needs a table`,
	} {
		t.Run(fields, func(t *testing.T) {
			_, err := loadText(t, servers+"rules:\n  - name: r\n    table: t\n    "+fields+"\n", nil)
			assertMistakes(t, err, want)
		})
	}
}

func TestOneMistakeInTheSettingsGivesOneMessage(t *testing.T) {
	mysql := func(fields string) string { return redisLine + "mysql:\n  " + fields }
	redis := func(fields string) string { return mysqlLine + "redis:\n  " + fields }
	for text, want := range map[string]string{
		"":                                "has no settings",
		"# nothing yet\n":                 "has no settings",
		servers + "---\n" + servers:       "3:1: a second YAML document",
		servers + "name: caf\xe9":         "3:10: this is not UTF-8",
		"name:\u00a0shop\n" + servers:     "1:1: this line has a no-break space",
		"```yaml\n" + servers:             "1:1: this line is a Markdown fence",
		servers + "name: a:b":             "3:7: name must be up to 64",
		servers + "listen: 9180":          "such as 127.0.0.1:9180",
		servers + "limits: 4":             "limits must be a mapping",
		servers + "colour: red":           `unknown field "colour"; the fields are bigkeys, first_start, kafka,`,
		servers + "rules: {name: a}":      "rules must be a list",
		servers + "limits: {queries: 0}":  "1 or more",
		servers + "log: {level: verbose}": "one of debug, info",
		servers + "kafka: {topic: t}":     "kafka.brokers is missing",
		servers + "kafka: {brokers: []}":  "one or more brokers",

		servers + "bigkeys: {max_bytes: 1.000}":                                "must be a size",
		servers + "kafka: {brokers: [\"ssl://k\"]}":                            "is a URL",
		servers + "kafka: {brokers: k, topic: a/b}":                            "kafka.topic must be",
		servers + "kafka: {brokers: k, sasl: {mechanism: plain, username: u}}": "kafka.sasl.password is missing",

		mysql("uri: mysql://u@db/shop"):                                                     `(did you mean "url"?)`,
		mysql("url: u:p@tcp(db:3306)/shop"):                                                 "3:8: mysql.url must have the form mysql://",
		mysql("url: mysql://u@db"):                                                          "names no database",
		mysql("url: mysql://db/shop"):                                                       "names no user",
		mysql("url: mysql://u@/shop"):                                                       "missing or malformed host",
		mysql("url: mysql://u@db:99999/shop"):                                               "port",
		mysql("url: mysql://u@db/shop?tls=true"):                                            "use the field tls",
		mysql("url: mysql://u:100%@db/shop"):                                                "write %25",
		mysql("url: mysql://u:p@db/shop\n  password: q"):                                    "remove one",
		mysql("url: mysql://u@db/shop\n  password_file: none"):                              "no such file",
		mysql("url: mysql://u@db/shop\n  tls:"):                                             "mysql.tls has no value",
		mysql("url: mysql://u@db/shop\n  tls: {ca: rebuilder.yaml}"):                        "holds no certificate",
		mysql("url: mysql://u@db/shop\n  tls: {key: rebuilder.yaml}"):                       "mysql.tls.cert is missing",
		mysql("url: mysql://u@db/shop\n  tls: {cert: rebuilder.yaml, key: rebuilder.yaml}"): "not a pair",
		mysql("url: mysql://u@db/shop\n  replicas: [\"mysql://a,b\"]"):                      "several hosts",

		redis("url: redis://a,b"):                                         "add cluster: true",
		redis("url: redis://a,b\n  clutser: true"):                        `(did you mean "cluster"?)`,
		redis("url: redis://a/1\n  cluster: true"):                        "only database 0",
		redis("url: redis://a/cache"):                                     "number of a database",
		redis("url: redis://secret@a"):                                    "redis://:PASSWORD@HOST",
		redis("url: rediss://a\n  tls: false"):                            "asks for TLS",
		redis("url: redis://a\n  sentinel: {}"):                           "redis.sentinel.master is missing",
		redis("url: redis://a\n  cluster: true\n  sentinel: {master: m}"): "both cluster and sentinel",
	} {
		c, err := loadText(t, text, nil)
		assertMistakes(t, err, want)
		if strings.HasPrefix(text, redisLine) && !strings.Contains(text, "uri") && !strings.Contains(text, "replicas") {
			assert.False(t, c.HasMySQL(), text)
		}
	}
}

func TestAMistakeUnderAnAnchorIsToldOnce(t *testing.T) {
	_, err := loadText(t, servers+`x-all: &all {table: t, ttl: 5}
rules:
  - {<<: *all, name: a, key: a}
  - {<<: *all, name: b, key: b}`, nil)
	assertMistakes(t, err, `3:29: rule "a": ttl has no unit`)
}

func TestAMissingFileSaysHowToGetOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "none.yaml")
	_, err := Load(path)
	assert.EqualError(t, err, path+": no such file; write one with `rebuilder init`, or name another with --config")
}

func TestNoMessageHoldsAPassword(t *testing.T) {
	var passwords []string
	for _, symbol := range strings.Split(`* & ! !! @ % | > ' " [ ] { } , # ? : - / \ `+"` \t", " ") {
		passwords = append(passwords, symbol+"hunter2", "x"+symbol+"hunter2", "hunter2"+symbol, "hunter2"+symbol+" hunter2", symbol+" hunter2")
	}
	dir := t.TempDir()
	for _, form := range []string{
		"mysql:\n  url: mysql://u:PW@db/shop?x\n", "mysql:\n  url: mysql://u:PW/shop\n", "mysql: mysql://u:PW@db/shop\n",
		"mysql:\n  password: PW\n   url: x\n", "mysql:\n  password: PW\n", "mysql:\n  password:PW\n  url: x\n",
		"mysql:\n  pasword: PW\n", "mysql:\n  password_file: PW\n", "mysql: {password: PW}\n",
		"mysql: {url: mysql://u:PW@db/shop}\n", "mysql:\n  password: \"PW\n", "redis:\n  url: redis://PW\n", "PW",
	} {
		for _, password := range passwords {
			text := strings.ReplaceAll(form, "PW", password)
			_, err := load(write(t, dir, "rebuilder.yaml", text), variables{}.lookup, nil)
			require.Error(t, err)
			assert.NotContains(t, err.Error(), "hunter2", text)
		}
	}
}

func TestAFileThatWouldBlowUpIsRefused(t *testing.T) {
	laughs, merges := "x-0: &a0 [ha]\n", "x-0: &a0 {k: v}\n"
	for i := 1; i < 40; i++ {
		laughs += fmt.Sprintf("x-%d: &a%[1]d [*a%[2]d, *a%[2]d, *a%[2]d]\n", i, i-1)
		merges += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%[2]d, *a%[2]d]}\n", i, i-1)
	}
	for text, want := range map[string]string{
		laughs:                           "aliases here expand",
		merges:                           "aliases here expand",
		strings.Repeat("#", 1<<20+1):     "larger than 1 MiB",
		strings.Repeat("[", 10_000):      "nested far deeper",
		strings.Repeat("- ", 10_000):     "nested far deeper",
		strings.Repeat("a: b\n", 20_000): "too many values",
		servers + "rules: &r [*r]":       "alias",
	} {
		_, err := loadText(t, text, nil)
		assertMistakes(t, err, want)
	}
}

func TestPlaceMergesLaterProblemsWithoutRepeatsOrFollowOns(t *testing.T) {
	c, err := loadText(t, servers+`rules:
  - name: a
    table: ${TABLE}
    key: a:{id}
  - name: b
    table: t
    key: "{id}"
    columns: [id, nmme]
    ttl: 5
`, nil)
	require.Error(t, err)
	assertMistakes(t, c.Place(append(rebuild.Validate(c.Rules),
		rebuild.Problem{Rule: 0, Field: "key", Message: "follows from the table"},
		rebuild.Problem{Rule: 1, Field: "columns[1]", Message: "no such column"},
		rebuild.Problem{Rule: 1, Message: "overlaps"},
	)), "5:12: ", "7:5: overlaps", "9:10: ", "10:19: no such column", "11:10: ")
	assert.True(t, strings.HasSuffix(c.Locate(1, "table"), "rebuilder.yaml:8:12"))

	clean, err := loadText(t, fullExample(t), nil)
	require.NoError(t, err)
	assert.NoError(t, clean.Place(nil))
}

func TestALoadersMistakesAreNamedWithoutItsSecrets(t *testing.T) {
	const good = "rebuild: hot, loader: {url: 'http://app/load'}"
	for fields, want := range map[string]string{
		"loader: {url: 'http://app/load'}":                                    "a rule that only deletes calls no loader",
		"rebuild: hot, loader: 'http://app/load?s3cret'":                      "loader must be a mapping",
		"rebuild: hot, loader: {token: s3cret}":                               "loader.url is missing",
		"rebuild: hot, loader: {url: 'app/load?s3cret'}":                      "needs an http:// or https:// URL",
		"rebuild: hot, loader: {url: 'http://a b/?s3cret'}":                   "needs an http:// or https:// URL",
		"rebuild: hot, loader: {url: 'http://u:s3cret@app'}":                  "takes no login",
		"rebuild: hot, loader: {url: 'http://app', tls: true}":                "write https://",
		"rebuild: hot, loader: {url: 'http://app', token: \"s3cret\\nX: 1\"}": "line break",
		"rebuild: hot, loader: {url: 'http://app', token: ''}":                "loader.token",
		"rebuild: hot, loader: {url: 'http://app', timeout: 0s}":              "loader.timeout is zero",
		good + ", type: hash":                                                 "remove type",
		good + ", query: SELECT 1":                                            "remove query",
		good + ", key_encoding: jav":                                          `did you mean "java"`,
		good + ", notify: 'rebuilder:index'":                                  "name another",
		good + ", notify: ''":                                                 "notify",
	} {
		_, err := loadText(t, "mysql: {url: 'mysql://u@db/shop'}\nredis: {url: 'redis://cache'}\nrules: [{name: a, table: a, key: 'a:{id}', "+fields+"}]", nil)
		assertMistakes(t, err, want)
		assert.NotContains(t, fmt.Sprint(err), "s3cret")
	}
}
