package httplimit_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/internal/heaptest"
	"github.com/drip/drip/ticker"
)

var okHandler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

// guard returns a function that sends a request from a peer to a new handler.
func guard(t *testing.T, r ticker.Rate, burst int, key func(*http.Request) string) func(peer string) *httptest.ResponseRecorder {
	h, err := httplimit.NewHandler(okHandler, r, burst, key)
	require.NoError(t, err)
	return func(peer string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, &http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": {peer}}})
		return w
	}
}

func TestNewHandlerRefusesBadArguments(t *testing.T) {
	_, err := httplimit.NewHandler(nil, perSecond(1), 1, nil)
	require.ErrorContains(t, err, "next: got nil")
	_, err = httplimit.NewHandler(okHandler, ticker.Rate{}, 1, nil)
	require.ErrorContains(t, err, "rate: got 0")
	_, err = httplimit.NewHandler(okHandler, perSecond(1), 0, nil)
	require.ErrorContains(t, err, "burst: got 0")
}

func TestARefusalSaysExactlyWhenToComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const peer = "192.0.2.1:1"
		from := guard(t, ticker.Per(1, 2500*time.Millisecond), 2, nil)
		assert.Equal(t, 200, from(peer).Code)
		assert.Equal(t, 200, from(peer).Code)
		w := from(peer)
		assert.Equal(t, 429, w.Code)
		assert.Equal(t, "3", w.Header().Get("Retry-After"))
		assert.Equal(t, "2500", w.Header().Get("Retry-After-Ms"))

		time.Sleep(2500*time.Millisecond - 1)
		assert.Equal(t, "1", from(peer).Header().Get("Retry-After"))
		time.Sleep(time.Nanosecond)
		assert.Equal(t, 200, from(peer).Code, "refusals cost nothing")
		assert.Equal(t, 429, from(peer).Code, "coming back early earns no fresh burst")
	})
}

func TestWhoCountsAsTheSameClient(t *testing.T) {
	for _, tt := range []struct {
		a, b string
		want int
	}{
		{"192.0.2.1:1", "192.0.2.1:2", 429},
		{"192.0.2.1:1", "192.0.2.1", 429},
		{"192.0.2.1:1", "[::ffff:192.0.2.1]:2", 429},
		{"192.0.2.1:1", "192.0.2.2:1", 200},
		{"[::ffff:192.0.2.1]:1", "[::ffff:192.0.2.2]:1", 200},
		{"[2001:db8:0:1::1]:1", "[2001:DB8:0:1:ffff::2]:2", 429},
		{"[2001:db8:0:1::1]:1", "[2001:db8:0:2::1]:1", 200},
		{"[fe80::1%eth0]:1", "[fe80::2%eth0]:1", 429},
		{"@", "@", 429},
	} {
		from := guard(t, ticker.Per(1, time.Hour), 1, nil)
		require.Equal(t, 200, from(tt.a).Code)
		assert.Equal(t, tt.want, from(tt.b).Code, "%s then %s", tt.a, tt.b)
	}
}

func TestLongKeysStayDistinctAndAreNotStored(t *testing.T) {
	from := guard(t, ticker.Per(1, time.Hour), 1, func(req *http.Request) string { return req.Header.Get("X-Forwarded-For") })
	long, before := strings.Repeat("x", 100<<10), heaptest.Live()
	for i := range 100 {
		require.Equal(t, 200, from(long+strconv.Itoa(i)).Code)
	}
	assert.Less(t, heaptest.Live()-before, int64(1<<20))
	assert.Equal(t, 429, from(long+"0").Code)
}

func TestWhenTheTableIsFullNewcomersShareALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := guard(t, perSecond(1), 2, nil)
		for i := range 100_000 {
			require.Equal(t, 200, from(strconv.Itoa(i)).Code)
		}
		codes := func(peers ...string) (codes []int) {
			for _, peer := range peers {
				codes = append(codes, from(peer).Code)
			}
			return codes
		}
		assert.Equal(t, []int{200, 200, 429}, codes("a", "b", "c"))
		assert.Equal(t, []int{200, 429}, codes("0", "0"), "a known client keeps its own limit")
		time.Sleep(time.Second)
		assert.Equal(t, []int{200, 200, 200, 200}, codes("a", "b", "c", "d"), "refilled clients make room")
	})
}
