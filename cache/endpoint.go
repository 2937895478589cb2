package cache

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/rebuilder/rebuilder/internal/loadcall"
)

// maxRequest is the most bytes that an endpoint reads of a request.
const maxRequest = 1 << 20

// DirtyKey is a key whose value the service asks for.
type DirtyKey struct {
	Key string
	// Columns has the values of the template's columns as text, with binary ones in hex.
	Columns map[string]string
}

// Served is one rule's part in an endpoint. [Cache.Serve] makes it.
type Served struct {
	rule string
	log  *slog.Logger
	load func(context.Context, []DirtyKey) (map[string]string, error)
}

// Serve has load make the values of the cache's rule, for [NewEndpoint]. It returns them by Key, and leaves out those that have no row.
// A read of any Cache with its ctx goes straight to that read's loader, since Redis still has the old value.
func (c *Cache[V]) Serve(load func(ctx context.Context, keys []DirtyKey) (map[string]V, error)) Served {
	return Served{rule: c.config.Name, log: c.client.opts.Logger, load: func(ctx context.Context, keys []DirtyKey) (map[string]string, error) {
		names := make([]string, len(keys))
		for i, k := range keys {
			names[i] = k.Key
		}
		return c.loadMany(func(ctx context.Context, _ []string) (map[string]V, error) { return load(ctx, keys) })(ctx, names)
	}}
}

// serving is the key of a context's value that marks a call from the service.
type serving struct{}

func isServing(ctx context.Context) bool { return ctx.Value(serving{}) != nil }

type endpoint struct {
	authorization []byte
	rules         map[string]Served
}

// NewEndpoint returns the handler for the rules' loader.url. The token is their loader.token.
func NewEndpoint(token string, served ...Served) (http.Handler, error) {
	if token == "" {
		return nil, errors.New("cache: an endpoint needs a token, or anyone could read rows through it")
	}
	e := &endpoint{authorization: []byte("Bearer " + token), rules: map[string]Served{}}
	for _, s := range served {
		if _, taken := e.rules[s.rule]; taken || s.rule == "" {
			return nil, fmt.Errorf("cache: an endpoint needs each Rule.Name set, and once; it was given %q", s.rule)
		}
		e.rules[s.rule] = s
	}
	return e, nil
}

// ServeHTTP implements [http.Handler].
func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "only POST is served", http.StatusMethodNotAllowed)
		return
	}
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), e.authorization) != 1 {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "the token is wrong", http.StatusUnauthorized)
		return
	}
	var request loadcall.Request
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&request)
	switch served, known := e.rules[request.Rule]; {
	case errors.As(err, new(*http.MaxBytesError)):
		http.Error(w, "the request is over 1 MiB", http.StatusRequestEntityTooLarge)
	case err != nil || request.Version != loadcall.Version || len(request.Keys) > loadcall.MaxKeys:
		http.Error(w, fmt.Sprintf("the request must be JSON of version %d, with at most %d keys", loadcall.Version, loadcall.MaxKeys), http.StatusBadRequest)
	case !known:
		http.Error(w, "no such rule is served", http.StatusNotFound)
	default:
		served.answer(context.WithValue(r.Context(), serving{}, true), w, request.Keys)
	}
}

func (s Served) answer(ctx context.Context, w http.ResponseWriter, asked []loadcall.Key) {
	keys := make([]DirtyKey, len(asked))
	for i, k := range asked {
		keys[i] = DirtyKey(k)
	}
	texts, err := s.load(ctx, keys)
	if err != nil { // Its text may hold row data. Hooks.Load has been given it.
		s.log.Warn("a loader failed, so the service deletes its keys", "rule", s.rule)
		http.Error(w, "the loader failed", http.StatusInternalServerError)
		return
	}
	values := make(map[string][]byte, len(keys))
	for _, k := range keys {
		values[k.Key] = nil
		if text, found := texts[k.Key]; found {
			values[k.Key] = append([]byte{}, text...)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]map[string][]byte{"values": values}) // The service sees a reply that is cut short.
}
