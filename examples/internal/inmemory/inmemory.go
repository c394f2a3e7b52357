// Package inmemory lets the examples' tests reach a server without a socket, which would stop synctest's clock.
package inmemory

import (
	"net/http"
	"net/http/httptest"
)

// Client returns a client whose every request is served by h.
func Client(h http.Handler) *http.Client { return &http.Client{Transport: transport{h}} }

type transport struct{ http.Handler }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	t.ServeHTTP(w, req)
	return w.Result(), nil
}
