package operate_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

var screenshots = flag.String("screenshots", "", "save pictures of the status page in this folder, after a minute of load")

// browser is one tab of a headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(locate(t, "chromium")), chromedp.StartTimeout(2*time.Minute), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1200, 800))
	b.setScheme("light")
	return b
}

func (b browser) do(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, action))
}

func (b browser) setScheme(scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
}

func (b browser) eval(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	require.NoError(b.t, err)
	return result
}

func (b browser) text(selector string) string {
	return b.eval(`document.querySelector("` + selector + `")?.innerText`)
}

func (b browser) await(selector, text string) {
	b.t.Helper()
	testenv.Eventually(b.t, selector+" to show "+text, func() bool { return strings.Contains(b.text(selector), text) })
}

func (b browser) photograph(name string) {
	if *screenshots != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
}

// changeProducts keeps keys changing, in waves.
func changeProducts(t *testing.T, r *rig.Rig) *rig.Load {
	require.NoError(t, r.Redis.Set(t.Context(), "shop:product:1", `{"id":1,"name":"kettle","price":"12.50"}`, time.Hour).Err())
	require.NoError(t, r.Redis.Set(t.Context(), "shop:page:1", `{"id":1,"name":"kettle","brand":"Acme"}`, time.Hour).Err())
	return rig.StartLoad(t, 1, 50*time.Millisecond, func(ctx context.Context, n int, _ *rand.Rand) error {
		products := 2 + int(math.Round(math.Sin(float64(n)/50)))
		_, err := r.MySQL.DB.ExecContext(ctx, fmt.Sprintf(
			"UPDATE products SET price = price + 1 WHERE id <= %d; UPDATE reviews SET stars = %d WHERE id = 1", products, n))
		return err
	})
}

func TestTheStatusPageInABrowser(t *testing.T) {
	t.Parallel()
	b := openBrowser(t)
	r := rig.New(t, rig.Options{Schema: shop, Rules: shopRules, Kafka: *screenshots != ""})
	if *screenshots != "" {
		r.Name, r.Config.Top["name"] = "shop", "shop"
	}
	r.Config.Top["limits"] = "{background_rate: 20}"
	service := r.Start(t)
	r.Settle(t)
	load := changeProducts(t, r)
	b.do(chromedp.Navigate("http://" + service.Addr + "/"))
	b.eval(`window.sameDocument = true`)

	b.await("h1", "The cache is up to date")
	b.await("#rules", "3 keys")
	assert.Regexp(t, `product\s+[a-z ]+\s+\S+s\s+products → shop:product:\{id\}\s+hot`, b.text("#rules"))
	testenv.Eventually(t, "the charts to show the load", func() bool {
		return b.eval(`[...document.querySelectorAll("path.line")].every(line => line.getBBox().width > 0 && line.getBBox().y < 100)`) == "true"
	})
	b.await("#consistency", "%")
	if *screenshots != "" {
		time.Sleep(time.Minute)
		b.await("h1", "The cache is up to date")
	}
	b.photograph("status-page")
	assert.NotRegexp(t, "kettle|shop:product:1|"+rig.Password, service.Get(t, "/")+service.Get(t, "/metrics"))
	load.Stop()

	service.Signal(t, syscall.SIGSTOP)
	b.await("h1", "The cache cannot be checked")
	service.Signal(t, syscall.SIGCONT)
	// Both are read at once, since the first verdict after the pause may be withdrawn a moment later.
	var verdict, opacity string
	testenv.Eventually(t, "the verdict to return", func() bool {
		verdict, opacity, _ = strings.Cut(b.eval(`document.querySelector("h1").innerText + "|" + getComputedStyle(document.querySelector("#rules")).opacity`), "|")
		return strings.Contains(verdict, "The cache is up to date")
	})
	assert.Equal(t, "1", opacity, "it is no longer greyed out")

	const background = `getComputedStyle(document.body).backgroundColor`
	assert.Equal(t, "rgb(244, 245, 248)", b.eval(background))
	b.setScheme("dark")
	assert.Equal(t, "rgb(14, 17, 22)", b.eval(background))

	// The sweep of these keys outlasts the test.
	keys := make([]string, 5000)
	for i := range keys {
		keys[i] = fmt.Sprint("users::", i)
	}
	r.Plant(t, keys...)
	r.MySQL.Exec(t, "TRUNCATE users; ALTER TABLE products DROP COLUMN price")
	b.await("#jobs", "running for")
	b.await("#findings", `no column "price"`)
	assert.Equal(t, "The cache cannot be trusted", b.text("h1"))
	b.photograph("dark")
	b.do(chromedp.EmulateViewport(390, 800))
	assert.Equal(t, "390", b.eval(`document.documentElement.scrollWidth`), "a phone need not scroll sideways")
	b.photograph("narrow")

	assert.Equal(t, "true", b.eval(`window.sameDocument`), "it refreshed without a reload")
	assert.Equal(t, "http://"+service.Addr, b.eval(`[...new Set(performance.getEntriesByType("resource").map(e => new URL(e.name).origin))]`))
	service.Kill()
	testenv.Eventually(t, "the page to say that it is out of date", func() bool { return b.eval(`document.getElementById("lost").hidden`) == "false" })
}

func TestThePageShowsMarkupAsTextAndTakesNoWrites(t *testing.T) {
	t.Parallel()
	const markup = "<img src=x onerror=alert(1)>"
	r := rig.New(t, rig.Options{
		Schema: "CREATE TABLE `" + markup + "` (id INT PRIMARY KEY)",
		Rules:  `- {name: odd, table: "` + markup + `", key: "</code><script>{id}"}`,
	})
	service := r.Start(t)
	page := service.Get(t, "/")
	assert.Contains(t, page, "&lt;img src=x onerror=alert(1)&gt;")
	assert.Contains(t, page, "&lt;/code&gt;&lt;script&gt;{id}")
	assert.NotContains(t, page, markup)

	assert.Equal(t, http.StatusNotFound, service.Status("/page.html"))
	response, err := http.Post("http://"+service.Addr+"/", "text/plain", nil)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusMethodNotAllowed, response.StatusCode)
}
