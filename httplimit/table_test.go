package httplimit_test

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/internal/heaptest"
	"github.com/drip/drip/ticker"
)

// keepers return a function that uses a key, in something that remembers it for a minute.
var keepers = map[string]func() func(key string){
	"transport": func() func(string) {
		transport := must(httplimit.NewTransport(httplimit.Config{Rate: ticker.Per(1, time.Minute), Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: 200}, nil
		})}))
		req := httptest.NewRequest(http.MethodGet, site, nil)
		return func(key string) {
			req.URL.Host = key
			must(transport.RoundTrip(req))
		}
	},
	"handler": func() func(string) {
		h := must(httplimit.NewHandler(okHandler, ticker.Per(1, time.Minute), 1, nil))
		return func(key string) { h.ServeHTTP(nil, &http.Request{RemoteAddr: key}) }
	},
}

func TestKeysAreLetGoWithNoFurtherCalls(t *testing.T) {
	for name, keeper := range keepers {
		for _, dropped := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				use, before := keeper(), heaptest.Live()
				for i := range 10_000 {
					use(strconv.Itoa(i))
				}
				time.Sleep(59 * time.Second)
				assert.Greater(t, heaptest.Live()-before, int64(1<<20), name)
				runtime.KeepAlive(use)
				if dropped { // its timer does not keep it
					use = nil
				} else {
					time.Sleep(2 * time.Second)
				}
				assert.Less(t, heaptest.Live()-before, int64(200<<10), name)
				runtime.KeepAlive(use)
			})
		}
	}
}
