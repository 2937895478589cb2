// Package loader asks the application's own endpoint for a rule's values. Each rule has its own slots and breaker.
package loader

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/semaphore"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// The breaker opens after so many failures in a row, and lets one call try after the cooldown.
const (
	breakerFailures = 3
	breakerCooldown = time.Second
)

// Endpoint is the [write.Loader] of a rule that has a loader.
type Endpoint struct {
	// Name is the URL without its query, which may hold a secret.
	Name string

	config *plan.Loader
	client *http.Client
	mysql  write.Loader
	// background leaves one of the slots to live changes, if there is more than one.
	slots, background *semaphore.Weighted
	breaker           *gobreaker.TwoStepCircuitBreaker[struct{}]
	// failure is the last.
	failure atomic.Pointer[error]

	server           *outage.Server
	answered, failed prometheus.Counter
}

// New returns one that makes up to so many calls at once, which the caller closes. It does not connect. The config has been validated.
func New(config *plan.Loader, mysql write.Loader, calls int, t *telemetry.Rule) *Endpoint {
	u, _ := url.Parse(config.URL)
	name := (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	// HTTP/2 would send every later call down a connection that has gone silent.
	var http1 http.Protocols
	http1.SetHTTP1(true)
	return &Endpoint{
		Name: name, config: config, mysql: mysql,
		client: &http.Client{
			// Neither a proxy from the environment nor the target of a redirect is to see the token.
			Transport: &http.Transport{
				TLSClientConfig: config.TLS, Protocols: &http1, MaxIdleConnsPerHost: calls, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 1 << 20,
			},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		slots: semaphore.NewWeighted(int64(calls)), background: semaphore.NewWeighted(int64(max(1, calls-1))),
		breaker: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
			Timeout:     breakerCooldown,
			ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= breakerFailures },
			IsExcluded:  func(err error) bool { return errors.Is(err, context.Canceled) },
		}),
		server:   outage.New("the loader at "+name, t.Log),
		answered: t.Counter(t.LoaderCalls, "answered"), failed: t.Counter(t.LoaderCalls, "failed"),
	}
}

// Close closes the connections that are not in use.
func (e *Endpoint) Close() { e.client.CloseIdleConnections() }

// Down implements [write.Loader].
func (e *Endpoint) Down(*plan.Rule) bool { return e.breaker.State() == gobreaker.StateOpen }

// Enter implements [write.Loader].
func (e *Endpoint) Enter(ctx context.Context, _ *plan.Rule, p write.Priority) (leave func(), err error) {
	if p == write.Live {
		return write.Acquire(ctx, e.slots)
	}
	return write.Acquire(ctx, e.background, e.slots)
}

// Load implements [write.Loader]. A key has at most one row, whose one item is its value.
func (e *Endpoint) Load(ctx context.Context, rule *plan.Rule, keys []plan.Key, _ write.Reading, visit func(at int, items []string) error) error {
	if !rule.ChecksRows() {
		return e.Call(ctx, rule, keys, visit)
	}
	places, incomplete := e.WithRows(ctx, rule, keys)
	if incomplete != nil && !errors.As(incomplete, new(*write.IncompleteError)) || len(places) == 0 {
		return incomplete
	}
	asked := plan.Map(places, func(at int) plan.Key { return keys[at] })
	return cmp.Or(e.Call(ctx, rule, asked, func(at int, items []string) error { return visit(places[at], items) }), incomplete)
}

// WithRows returns the places of the keys that MySQL has a row for, also with a [*write.IncompleteError].
func (e *Endpoint) WithRows(ctx context.Context, rule *plan.Rule, keys []plan.Key) (places []int, err error) {
	leave, err := e.mysql.Enter(ctx, rule, write.Live) // Its slot here has already put a background load behind the others.
	if err != nil {
		return nil, err
	}
	defer leave()
	seen := make([]bool, len(keys))
	err = e.mysql.Load(ctx, rule, keys, write.Reading{Priority: write.Live}, func(at int, _ []string) error {
		if !seen[at] {
			seen[at], places = true, append(places, at)
		}
		return nil
	})
	return places, err
}

// Call is Load without a look at MySQL. Its own failures are a [write.EndpointError], or [write.ErrTooMuch].
func (e *Endpoint) Call(ctx context.Context, rule *plan.Rule, keys []plan.Key, visit func(at int, items []string) error) error {
	done, err := e.breaker.Allow()
	if err != nil {
		return *e.failure.Load()
	}
	call := e.server.Begin()
	err = e.post(ctx, rule, keys, visit)
	switch {
	case ctx.Err() != nil:
		done(context.Canceled)
		return ctx.Err()
	case errors.Is(err, write.ErrTooMuch) && len(keys) > 1:
		done(context.Canceled) // That says nothing of its health, until fewer keys have been tried.
	case errors.Is(err, write.ErrTooMuch):
		done(e.fail(call, e.blame(errors.New("the request or the reply for one key is too large"), false)))
	case errors.As(err, new(write.EndpointError)):
		done(e.fail(call, err))
	default:
		done(nil)
		e.answered.Inc()
		call.Answered()
	}
	return err
}

func (e *Endpoint) blame(cause error, lasting bool) error {
	return write.EndpointError{Name: e.Name, Err: cause, Lasting: lasting}
}

func (e *Endpoint) fail(call outage.Call, err error) error {
	e.failure.Store(&err)
	e.failed.Inc()
	call.Failed(errors.Unwrap(err))
	return err
}
