package sdks

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-github/v93/github"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A gitHub has a primary quota for search and one for the rest, and can impose a secondary limit on both.
type gitHub struct {
	core, search primary
	secondaryAt  int    // the request that trips the secondary limit
	retryAfter   string // sent with it, if not empty
	secondary    ban
	requests     int
}

type primary struct {
	limit, used, refused int
	span                 time.Duration
	reset                time.Time
}

func (g *gitHub) client(t *testing.T) *github.Client {
	g.core.limit, g.core.span = 5000, time.Hour
	g.search.limit, g.search.span = 30, time.Minute
	options, err := gitHubOptions(http.Client{Transport: serve(t, g.handle)})
	require.NoError(t, err)
	client, err := github.NewClient(append(options, github.WithURLs(new(endpoint), new(endpoint)), github.WithAuthToken("dummy"))...)
	require.NoError(t, err)
	return client
}

func (g *gitHub) handle(w http.ResponseWriter, req *http.Request) {
	quota := &g.core
	if strings.HasPrefix(req.URL.Path, "/search/") {
		quota = &g.search
	}
	if !time.Now().Before(quota.reset) {
		quota.used, quota.reset = 0, time.Now().Add(quota.span)
	}
	exhausted := quota.used == quota.limit
	quota.used = min(quota.used+1, quota.limit)
	w.Header().Set("X-RateLimit-Limit", strconv.Itoa(quota.limit))
	w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(quota.limit-quota.used))
	w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(quota.reset.Unix(), 10))

	if g.requests++; g.requests == g.secondaryAt {
		seconds, err := strconv.Atoi(g.retryAfter)
		if err != nil {
			seconds = 60
		}
		g.secondary.impose(time.Duration(seconds) * time.Second)
	}
	switch {
	case g.secondary.inForce():
		if g.retryAfter != "" {
			w.Header().Set("Retry-After", g.retryAfter)
		}
		reply(w, 403, `{"message": "You have exceeded a secondary rate limit."}`)
	case exhausted:
		quota.refused++
		reply(w, 403, `{"message": "API rate limit exceeded"}`)
	case strings.HasSuffix(req.URL.Path, "/private"):
		reply(w, 403, `{"message": "Resource not accessible by integration"}`)
	default:
		reply(w, 200, `{}`)
	}
}

// mixed makes every fourth call a search.
func mixed(t *testing.T, client *github.Client) func(int) error {
	return func(i int) (err error) {
		if i%4 == 0 {
			_, _, err = client.Search.Issues(t.Context(), "drip", nil)
		} else {
			_, _, err = client.Repositories.Get(t.Context(), "o", "r")
		}
		return err
	}
}

func TestGitHubsPrimaryQuotasAreUsedAndNeverPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gitHub
		took := allSucceed(t, 400, mixed(t, g.client(t)))
		assert.Zero(t, g.core.refused+g.search.refused)
		assert.Less(t, took, 230*time.Second, "300 calls at 5,000 an hour take 216 s")
	})
}

func TestNothingIsSentOnAnyRouteIntoGitHubsSecondaryLimit(t *testing.T) {
	for _, retryAfter := range []string{"", "90"} {
		synctest.Test(t, func(t *testing.T) {
			g := gitHub{secondaryAt: 20, retryAfter: retryAfter}
			allSucceed(t, 100, mixed(t, g.client(t)))
			assert.Equal(t, 101, g.requests)
			assert.Zero(t, g.secondary.ignored)
		})
	}
}

func TestAUsedUpGitHubQuotaIsWaitedOutAndHoldsOnlyItsOwnRoutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		g := gitHub{core: primary{used: 5000, reset: start.Add(20*time.Minute + 700*time.Millisecond)}}
		call := mixed(t, g.client(t))
		allSucceed(t, 8, func(i int) error {
			err := call(i)
			assert.Equal(t, i%4 == 0, time.Since(start) < time.Minute)
			return err
		})
		assert.Equal(t, 1, g.core.refused, "only the request that found out")
	})
}

func TestAnOrdinaryGitHub403IsReturnedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gitHub
		_, _, err := g.client(t).Repositories.Get(t.Context(), "o", "private")
		require.ErrorContains(t, err, "Resource not accessible")
		assert.Equal(t, 1, g.requests)
	})
}
