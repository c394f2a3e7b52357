package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"golang.org/x/time/rate"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/internal/testserver"
	"github.com/drip/drip/ticker"
)

const callers, nginxBurst = 32, 5

// A layer is a way of keeping to a limit, put on top of another transport.
type layer func(base http.RoundTripper) http.RoundTripper

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func dripLayer(perSecond int, adaptive bool) layer {
	return func(base http.RoundTripper) http.RoundTripper {
		return must(httplimit.NewTransport(httplimit.Config{Base: base, Rate: ticker.Per(perSecond, time.Second), Adaptive: adaptive}))
	}
}

// spacedLayer counts each gap from when the last request really went.
func spacedLayer(gap time.Duration) layer {
	return func(base http.RoundTripper) http.RoundTripper {
		return must(httplimit.NewTransport(httplimit.Config{Base: base, Rate: ticker.Unlimited(), Quota: must(ticker.NewWindow(1, gap))}))
	}
}

func xTimeLayer(perSecond int) layer {
	return func(base http.RoundTripper) http.RoundTripper {
		l := rate.NewLimiter(rate.Limit(perSecond), 1)
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if err := l.Wait(req.Context()); err != nil {
				return nil, err
			}
			return base.RoundTrip(req)
		})
	}
}

func retrying(base http.RoundTripper) http.RoundTripper {
	c := retryablehttp.NewClient()
	c.HTTPClient.Transport, c.Logger = base, nil
	return &retryablehttp.RoundTripper{Client: c}
}

// A trial is callers against an nginx of their own. It counts beneath any retries.
type trial struct {
	server          *testserver.Server
	served, refused atomic.Int64
	early           atomic.Int64 // the refused that left less than the limit's gap after the request before
	stop            func()
}

func startTrial(limit, burst int, through layer) *trial {
	t := &trial{server: must(testserver.Nginx(limit, burst).Start())}
	base := &http.Transport{MaxIdleConnsPerHost: callers}
	var lastSent atomic.Int64
	start := time.Now()
	caller := &http.Client{Transport: through(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		now := int64(time.Since(start))
		gap := time.Duration(now - lastSent.Swap(now))
		resp, err := base.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusOK {
			t.served.Add(1)
		} else if err == nil {
			t.refused.Add(1)
			if gap < time.Second/time.Duration(limit) {
				t.early.Add(1)
			}
		}
		return resp, err
	}))}
	ctx, cancel := context.WithCancel(background)
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for ctx.Err() == nil {
				if resp, err := caller.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+t.server.Addr, nil))); err == nil {
					_, _ = io.Copy(io.Discard, resp.Body) // it has been counted already
					resp.Body.Close()
				}
			}
		})
	}
	t.stop = func() {
		cancel()
		wg.Wait()
		base.CloseIdleConnections()
		t.server.Stop()
	}
	return t
}

// watch waits for d, and returns the cells for what has been counted since the last call.
func (t *trial) watch(limit int, d time.Duration) string {
	time.Sleep(d)
	served, refused := float64(t.served.Swap(0)), float64(t.refused.Swap(0))
	return fmt.Sprintf("%.1f%% | %.2f%% (%.0f)", 100*served/(float64(limit)*d.Seconds()), 100*refused/max(served+refused, 1), refused)
}

// A client is one row of a table: a way of calling an nginx with the given limit.
type client struct {
	name    string
	limit   int
	through layer
}

func adaptive(limit, times int) client {
	return client{fmt.Sprintf("drip, adaptive from %d times the limit", times), limit, dripLayer(limit*times, true)}
}

// trials runs each group's clients side by side, and the groups one after another.
func trials(burst int, groups ...[]client) table {
	t := table{"client | nginx's limit | quota used | refused"}
	if burst == 0 {
		t[0] += " | of those, sent early"
	}
	for _, group := range groups {
		rows := make([]string, len(group))
		var wg sync.WaitGroup
		for i, c := range group {
			wg.Go(func() {
				trial := startTrial(c.limit, burst, c.through)
				defer trial.stop()
				rows[i] = fmt.Sprintf("%s | %d/s | %s", c.name, c.limit, trial.watch(c.limit, scaled(30*time.Second)))
				if burst == 0 {
					rows[i] += fmt.Sprintf(" | %d", trial.early.Load())
				}
			})
		}
		wg.Wait()
		t = append(t, rows...)
	}
	return t
}

func nginx() table {
	return trials(nginxBurst, []client{
		{"drip, told the limit", 200, dripLayer(200, false)},
		{"x/time/rate, told the limit", 200, xTimeLayer(200)},
		{"go-retryablehttp, not told", 200, retrying},
		{"go-retryablehttp on x/time/rate at 5 times the limit", 200, func(base http.RoundTripper) http.RoundTripper {
			return retrying(xTimeLayer(1000)(base))
		}},
	}, []client{
		adaptive(2, 10), adaptive(20, 10), adaptive(200, 5), adaptive(200, 10),
	}, []client{adaptive(1000, 5)}, []client{adaptive(2000, 10)})
}

// strict compares the ways of calling a server that allows no burst.
func strict() table {
	var groups [][]client
	for _, limit := range []int{20, 100} {
		gap := time.Second / time.Duration(limit)
		groups = append(groups, []client{
			{"drip, told the limit", limit, dripLayer(limit, false)},
			{"x/time/rate, told the limit", limit, xTimeLayer(limit)},
			{"drip, told 90% of the limit", limit, dripLayer(limit*9/10, false)},
			adaptive(limit, 5),
			{"drip, with a Window of one in the limit's gap", limit, spacedLayer(gap)},
			{"the same, with the gap 0.5 ms longer", limit, spacedLayer(gap + 500*time.Microsecond)},
		})
	}
	return trials(0, groups...)
}

func follow() table {
	var transport *httplimit.Transport
	trial := startTrial(200, nginxBurst, func(base http.RoundTripper) http.RoundTripper {
		transport = dripLayer(1000, true)(base).(*httplimit.Transport)
		return transport
	})
	defer trial.stop()
	t := table{"seconds | nginx's limit | quota used | refused | rate at the end"}
	limits := []int{200, 100, 100, 200, 200}
	for i, limit := range limits {
		if i > 0 && limit != limits[i-1] {
			check(trial.server.SetNginxLimit(limit, nginxBurst))
		}
		cells := trial.watch(limit, scaled(10*time.Second))
		t.row("%d to %d | %d/s | %s | %.0f/s", 10*i, 10*i+10, limit, cells, transport.Rate(trial.server.Addr).PerSecond())
	}
	return t
}
