package config

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rebuilder/rebuilder/rebuild"
)

const (
	mysqlLine = "mysql: {url: \"mysql://u:p@db/shop\"}\n"
	redisLine = "redis: {url: \"redis://cache\"}\n"
	servers   = mysqlLine + redisLine
)

type variables map[string]string

func (v variables) lookup(name string) (string, bool) {
	value, ok := v[name]
	return value, ok
}

func write(t testing.TB, dir, name, content string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func loadText(t testing.TB, text string, env variables) (*Config, error) {
	return load(write(t, t.TempDir(), "rebuilder.yaml", text), env.lookup, []Optional{WithoutRules})
}

// mustLoad returns the settings alone, for comparing.
func mustLoad(t *testing.T, text string, env variables) *Config {
	t.Helper()
	c, err := loadText(t, text, env)
	require.NoError(t, err)
	c.source = source{}
	return c
}

func fullExample(t testing.TB) string {
	text, err := os.ReadFile("testdata/full.yaml")
	require.NoError(t, err)
	return string(text)
}

func TestEveryFieldIsRead(t *testing.T) {
	assert.Equal(t, &Config{
		Name: "boutique",
		MySQL: []MySQL{{
			Server: Server{Hosts: []string{"db1:3307", "db2:3306", "[::1]:3306"}, User: "rebuilder", Password: "pä55", Database: "shop"},
			Replicas: []Server{
				{Hosts: []string{"replica1:3306"}, User: "rebuilder", Password: "pä55", Database: "shop"},
				{Hosts: []string{"replica2:3308"}, User: "reader", Password: "0123", Database: "copy"},
			},
			IgnoreStatements: []string{"heartbeat", "percona.*"},
		}},
		Redis: Redis{
			Hosts: []string{"s1:26379", "s2:5000"}, User: "cache", Password: "open", DB: 2, PoolSize: 8,
			Sentinel: &Sentinel{Master: "main", Username: "watcher", Password: "007"},
		},
		Kafka: &Kafka{
			Topic: "rebuilder.boutique", AllColumns: true, Partitions: 12, ReplicationFactor: 3,
			Cluster: Cluster{Brokers: []string{"k1:9093", "k2:9092"}, SASL: &SASL{Mechanism: ScramSHA512, Username: "rebuilder", Password: "true"}},
		},
		Listen:  ":9000",
		Limits:  Limits{Queries: 2, IndexBytes: 2 << 30},
		Bigkeys: rebuild.Bigkeys{StringBytes: 1536, Members: 100, Unlink: true, MaxBytes: 2 << 20, MaxMembers: 1000},
		Log:     Log{Level: slog.LevelDebug, JSON: true},
		Rules: []rebuild.Rule{
			{Name: "user", Table: "users", Keys: []string{"users::{id}", "prix:€:${{{id}}}:*"}, Recheck: rebuild.Off, IgnoreCascades: true},
			{
				Name: "page", Table: "products", Keys: []string{"shop:page:{id}"}, Rebuild: rebuild.Hot, HotWithin: 5 * time.Minute,
				Columns: []string{"id", "brand"}, TTL: rebuild.Off, Jitter: rebuild.Off, Bloom: &rebuild.Bloom{Capacity: 1e6, Rate: 0.001},
				Query: "SELECT p.id, b.name AS brand\nFROM products p JOIN brands b ON b.id = p.brand_id\n",
				DependsOn: []rebuild.Dependency{
					{Table: "brands", Keys: "SELECT id FROM products WHERE brand_id = {id}"},
					{Table: "stock", Map: map[string]string{"id": "product_id"}},
				},
			},
			{
				Name: "stars", Table: "reviews", Keys: []string{"shop:stars:{product_id}"}, Where: "deleted_at IS NULL AND state <> 'spam'",
				Rebuild: rebuild.Cached, TTL: 36 * time.Hour, Type: rebuild.Hash, Member: "id", Value: "stars", Split: 16, Jitter: 0.25,
				Bloom: &rebuild.Bloom{},
			},
			{
				Name: "top", Table: "reviews", Keys: []string{"shop:top:{product_id}"}, Rebuild: rebuild.Cached, TTL: 7 * 24 * time.Hour,
				Type: rebuild.ZSet, Member: "id", Score: "stars",
			},
			{
				Name: "card", Table: "users", Keys: []string{"cards::{id|pad:8}"}, KeyEncoding: rebuild.JavaKeys, Rebuild: rebuild.Hot,
				Loader: &rebuild.Loader{URL: "https://shop/cache/load", Token: "t0ken", Timeout: 2 * time.Second}, Notify: "cache-evictions",
			},
		},
	}, mustLoad(t, fullExample(t), nil))
}

func TestWhatIsLeftOutHasItsDefault(t *testing.T) {
	assert.Equal(t, &Config{
		Name:    "shop",
		MySQL:   []MySQL{{Server: Server{Hosts: []string{"db:3306"}, User: "u", Password: "p", Database: "shop"}}},
		Redis:   Redis{Hosts: []string{"cache:6379"}, PoolSize: 20},
		Listen:  "127.0.0.1:9180",
		Limits:  Limits{Queries: 4, BackgroundRate: 5000, IndexBytes: 256 << 20},
		Bigkeys: rebuild.Bigkeys{StringBytes: 10240, Members: 5000, MaxBytes: 16 << 20, MaxMembers: 5_000_000},
		Verify:  Verify{Rate: 10},
	}, mustLoad(t, "---\n"+servers+"kafka:\n#  brokers: [k]\nlimits:\n", nil))
}

func TestAFileSavedOnWindowsReadsLikeACleanOne(t *testing.T) {
	for _, text := range []string{fullExample(t), strings.Replace(fullExample(t), "score: stars", "scroe: stars", 1)} {
		clean, cleanErr := loadText(t, text, nil)
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		saved := []string{windows, "\uFEFF" + windows}
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
			require.NoError(t, err)
			saved = append(saved, wide)
		}
		for _, variant := range saved {
			c, err := loadText(t, variant, nil)
			assert.Equal(t, lines(cleanErr), lines(err))
			clean.source, c.source = source{}, source{}
			assert.Equal(t, clean, c)
		}
	}
}

func TestAPasswordMayHoldAnyCharacter(t *testing.T) {
	for _, password := range []string{`p@ss:w/rd?#%zz%41 ,[]{}${X}$${'"\é`, " spaces ", "0x1F", "null", "a\nb"} {
		dir := t.TempDir()
		write(t, dir, "secret", password+"\r\n")
		for _, login := range []string{
			"url: mysql://u:${P}@db/shop",
			"url: mysql://u@db/shop\n  password: ${P}",
			"url: mysql://u@db/shop\n  password_file: secret",
		} {
			path := write(t, dir, "rebuilder.yaml", "mysql:\n  "+login+"\nredis:\n  url: redis://:${P}@${HOST}\nrules: []")
			c, err := load(path, variables{"P": password, "HOST": "cache:1\n"}.lookup, nil)
			require.NoError(t, err)
			assert.Equal(t, Server{Hosts: []string{"db:3306"}, User: "u", Password: Secret(password), Database: "shop"}, c.MySQL[0].Server)
			assert.Equal(t, Redis{Hosts: []string{"cache:1"}, Password: Secret(password), PoolSize: 20}, c.Redis)
		}
	}
}

func TestAWholeURLInAVariableIsEscapedAsUsual(t *testing.T) {
	c := mustLoad(t, "mysql:\n  url: ${URL}\n"+redisLine, variables{"URL": "mysql://u%40x:a%25b@db/my%20shop"})
	assert.Equal(t, Server{Hosts: []string{"db:3306"}, User: "u@x", Password: "a%b", Database: "my shop"}, c.MySQL[0].Server)
}

func TestVariablesFillNumbersAndLists(t *testing.T) {
	c := mustLoad(t, servers+"limits:\n  queries: ${Q:-3}\nkafka:\n  brokers: ${B}", variables{"Q": "", "B": "a:1, b"})
	assert.Equal(t, 3, c.Limits.Queries)
	assert.Equal(t, []string{"a:1", "b:9092"}, c.Kafka.Brokers)
}

func TestTLSIsOnWhenAskedForAndReplicasShareIt(t *testing.T) {
	c := mustLoad(t, `
mysql:
  url: mysql://u@db/shop
  replicas: ["mysql://r1", {url: "mysql://r2", tls: false}]
  tls: {server_name: db.internal}
redis: {url: "rediss://cache"}
kafka: {brokers: [k], tls: true}`, nil)
	assert.Equal(t, "db.internal", c.MySQL[0].Replicas[0].TLS.ServerName)
	assert.Nil(t, c.MySQL[0].Replicas[1].TLS)
	assert.False(t, c.MySQL[0].TLS.InsecureSkipVerify || c.Redis.TLS.InsecureSkipVerify || c.Kafka.TLS.InsecureSkipVerify)
}

func TestPrintingSettingsShowsNoPassword(t *testing.T) {
	c, err := loadText(t, fullExample(t), nil)
	require.NoError(t, err)
	encoded, err := json.Marshal(c) //nolint:staticcheck // TLS, which cannot be marshalled, is nil here.
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %s", c, c, c, encoded), "pä55")
}

func TestAnOddDatabaseGivesASafeNameOfItsOwn(t *testing.T) {
	assert.Equal(t, "my_shop_-32e4b1f7", defaultName("my shop{*}"))
	assert.NotEqual(t, defaultName("商店"), defaultName("仓库"))
	assert.Regexp(t, safeName, defaultName(strings.Repeat("a:", 32)))
}

func TestURLsCanStandInForAFile(t *testing.T) {
	c := Default()
	require.NoError(t, c.SetMySQLURL("mysql://u:p@db/shop"))
	require.NoError(t, c.SetRedisURL("redis://cache"))
	assert.Equal(t, mustLoad(t, servers, nil), c)
	assert.ErrorContains(t, c.SetRedisURL("cache:6379"), "the Redis URL must have the form")
}

func TestOnlyOptionalSectionsMayBeLeftOut(t *testing.T) {
	path := write(t, t.TempDir(), "rebuilder.yaml", redisLine)
	_, err := Load(path)
	assert.Len(t, lines(err), 2)
	c, err := Load(path, WithoutMySQL, WithoutRules)
	require.NoError(t, err)
	assert.False(t, c.HasMySQL())
}

func FuzzLoad(f *testing.F) {
	f.Add(fullExample(f))
	f.Add("a: &a [*a, !!str 1]\n? b\n: {<<: *a}\nrules:\n- key: >\n   x\n")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		c, err := load(write(t, dir, "rebuilder.yaml", text), variables{}.lookup, nil)
		require.True(t, err != nil || c.HasMySQL() && len(c.Redis.Hosts) > 0)
	})
}
