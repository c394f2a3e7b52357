package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
)

const deadHost = "dead"

// A web has hosts with the same tree of pages. Each page links to its children, to
// the root, and to its counterpart on every other host.
type web struct {
	t     *testing.T
	pages int // on each host

	mu      sync.Mutex
	visits  map[string]*ratetest.Log
	results map[Page]error
	endedAt map[string]time.Duration
}

func newWeb(t *testing.T, pages int) *web {
	w := &web{t: t, pages: pages, visits: map[string]*ratetest.Log{}, results: map[Page]error{}, endedAt: map[string]time.Duration{}}
	for _, host := range []string{"a", "b", deadHost} {
		w.visits[host] = ratetest.NewLog()
	}
	return w
}

func (w *web) visit(ctx context.Context, page Page) (links []Page, err error) {
	w.visits[page.Host].Add()
	if page.Host == deadHost {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	time.Sleep(300 * time.Millisecond)
	n := must(strconv.Atoi(page.Path))
	for child := 3*n + 1; child <= 3*n+3 && child < w.pages; child++ {
		links = append(links, Page{page.Host, strconv.Itoa(child)})
	}
	for host := range w.visits {
		links = append(links, Page{host, page.Path}, Page{host, "0"})
	}
	return links, nil
}

func (w *web) done(page Page, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	assert.NotContains(w.t, w.results, page, "it ended twice")
	w.results[page], w.endedAt[page.Host] = err, w.visits[page.Host].Now()
}

func (w *web) audit() {
	require.Len(w.t, w.results, len(w.visits)*w.pages)
	for page, err := range w.results {
		if page.Host != deadHost {
			require.NoError(w.t, err, page)
		} else if !errors.Is(err, pool.ErrExpired) {
			require.ErrorIs(w.t, err, context.DeadlineExceeded, page)
		}
	}
}

func TestACrawlerKeepsToEachHostsRateAndGivesUpOnADeadOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pages = 2000 // so that more wait than the default Capacity
		w := newWeb(t, pages)
		left, err := crawl(t.Context(), []Page{{"a", "0"}}, new(sync.Map), w.visit, w.done)
		require.NoError(t, err)
		assert.Empty(t, left)
		w.audit()
		for _, host := range []string{"a", "b"} {
			assert.Len(t, w.visits[host].Times(), pages)
			assert.NoError(t, ratetest.Check(w.visits[host].Times(), 1, 1))
			assert.LessOrEqual(t, w.endedAt[host], (pages+1)*time.Second)
		}
		assert.ErrorIs(t, w.results[Page{deadHost, strconv.Itoa(pages - 1)}], pool.ErrExpired)
		assert.LessOrEqual(t, w.endedAt[deadHost], pages*time.Second+6*time.Minute)
		assert.LessOrEqual(t, len(w.visits[deadHost].Times()), 3+int(w.endedAt[deadHost]/(30*time.Second)))
	})
}

func TestACrawlerThatIsInterruptedResumesWithNoPageLost(t *testing.T) {
	for at := time.Duration(0); at < 45*time.Second; at += 730 * time.Millisecond {
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, seen, left := newWeb(t, 40), new(sync.Map), []Page{{"a", "0"}}
				for range 2 {
					ctx, cancel := context.WithTimeout(t.Context(), at)
					var err error
					left, err = crawl(ctx, left, seen, w.visit, w.done)
					cancel()
					require.ErrorIs(t, err, context.DeadlineExceeded)
				}
				left, err := crawl(t.Context(), left, seen, w.visit, w.done)
				require.NoError(t, err)
				assert.Empty(t, left)
				w.audit()
			})
		})
	}
}
