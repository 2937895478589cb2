package cache

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func callEndpoint(h http.Handler, method, token, body string) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequest(method, "/cache/load", strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	h.ServeHTTP(reply, request)
	return reply
}

func TestTheEndpointAnswersAsTheProtocolSays(t *testing.T) {
	t.Parallel()
	a := newApp(t, Options{}, Values[string]{Rule: Rule{Name: "item"}})
	h, err := NewEndpoint("s3cret", a.Serve(func(_ context.Context, keys []DirtyKey) (map[string]string, error) {
		if keys[0].Key == "fails" {
			return nil, errors.New("row data")
		}
		return map[string]string{"item:1": "\xac\xed" + keys[0].Columns["id"], "item:3": "", "item:unasked": "x"}, nil
	}))
	require.NoError(t, err)

	const good = `{"version":1,"rule":"item","later":true,"keys":[{"key":"item:1","columns":{"id":"1"}},{"key":"item:2"},{"key":"item:3"}]}`
	reply := callEndpoint(h, http.MethodPost, "s3cret", good)
	assert.JSONEq(t, `{"values":{"item:1":"rO0x","item:2":null,"item:3":""}}`, reply.Body.String())

	assert.Equal(t, http.StatusMethodNotAllowed, callEndpoint(h, http.MethodGet, "s3cret", good).Code)
	for _, token := range []string{"", "s3cre", "s3cret2"} {
		assert.Equal(t, http.StatusUnauthorized, callEndpoint(h, http.MethodPost, token, good).Code)
	}
	for body, want := range map[string]int{
		`{`: http.StatusBadRequest, `{"version":2,"rule":"item"}`: http.StatusBadRequest, `{"version":1,"rule":"other"}`: http.StatusNotFound,
		`{"version":1,"rule":"item","keys":[{}` + strings.Repeat(",{}", 100) + `]}`: http.StatusBadRequest,
		`{"rule":"` + strings.Repeat("x", maxRequest) + `"}`:                        http.StatusRequestEntityTooLarge,
		`{"version":1,"rule":"item","keys":[{"key":"fails"}]}`:                      http.StatusInternalServerError,
	} {
		reply := callEndpoint(h, http.MethodPost, "s3cret", body)
		assert.Equal(t, want, reply.Code, "%.80s", body)
		assert.NotContains(t, reply.Body.String(), "row data")
	}
}

func TestAnEndpointDoesNotReadItsOwnCache(t *testing.T) {
	t.Parallel()
	a := newApp(t, Options{}, Values[string]{Rule: Rule{Name: "item"}})
	a.requireGet("old", "a", gives("old"))
	a.requireGet("old", "b", gives("old"))
	h, err := NewEndpoint("t", a.Serve(func(ctx context.Context, _ []DirtyKey) (map[string]string, error) {
		values, manyErr := a.GetMany(ctx, []string{"b"}, givesKeys)
		one, err := a.Get(ctx, "a", gives("new"))
		values["a"] = one
		return values, errors.Join(err, manyErr)
	}))
	require.NoError(t, err)
	reply := callEndpoint(h, http.MethodPost, "t", `{"version":1,"rule":"item","keys":[{"key":"a"},{"key":"b"}]}`)
	assert.JSONEq(t, `{"values":{"a":"bmV3","b":"dmFsdWUgb2YgYg=="}}`, reply.Body.String())
	assert.Equal(t, "old", a.stored("a"))
}

func TestAnEndpointNeedsATokenAndNamedRules(t *testing.T) {
	t.Parallel()
	named := newApp(t, Options{}, Values[string]{Rule: Rule{Name: "item"}}).Serve(nil)
	_, err := NewEndpoint("", named)
	assert.ErrorContains(t, err, "token")
	_, err = NewEndpoint("t", named, named)
	assert.ErrorContains(t, err, `"item"`)
	_, err = NewEndpoint("t", plainApp(t).Serve(nil))
	assert.ErrorContains(t, err, "Rule.Name")
}
