package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
)

func TestAPoolOfDeletesWaitsOutA429AndSendsA404Once(t *testing.T) {
	timed(t, ms(0, 5000, 5000), func(t *testing.T, log *ratetest.Log) {
		client := &http.Client{Transport: site(func(w http.ResponseWriter, req *http.Request) {
			if log.Add(); log.Now() == 0 {
				w.Header().Set("Retry-After", "5")
				w.WriteHeader(http.StatusTooManyRequests)
			} else if req.URL.Path == "/gone" {
				w.WriteHeader(http.StatusNotFound)
			}
		})}
		p := must(pool.New(func(ctx context.Context, url string) error {
			return deleteURL(ctx, client, url)
		}, pool.Config[string]{Workers: 1, MaxAttempts: 3}))
		assert.NoError(t, p.Do(t.Context(), "http://api.test/here"))
		assert.ErrorContains(t, p.Do(t.Context(), "http://api.test/gone"), "404")
		assert.Empty(t, must(p.Shutdown(t.Context())))
	})
}

func TestTheSixthRequestWaitsForABodyToBeClosed(t *testing.T) {
	timed(t, ms(0, 100, 200, 300, 400, 60_000), func(_ *testing.T, log *ratetest.Log) {
		client := &http.Client{Transport: must(fiveAtOnce(site(func(w http.ResponseWriter, _ *http.Request) {
			log.Add()
			io.WriteString(w, "page")
		})))}
		for range 6 {
			resp := must(client.Get("http://api.test/"))
			time.AfterFunc(time.Minute, func() { resp.Body.Close() })
		}
	})
}

func TestClassifyFindsARefusalInABody(t *testing.T) {
	timed(t, ms(0, 5000), func(t *testing.T, log *ratetest.Log) {
		assert.Equal(t, 200, get(must(classifyingTransport(site(func(w http.ResponseWriter, _ *http.Request) {
			if log.Add(); log.Now() == 0 {
				w.WriteHeader(http.StatusBadRequest)
				io.WriteString(w, "slow down")
			}
		})))))
	})
}

func TestASpreadingClientKeepsToItsPlan(t *testing.T) {
	for paid, want := range map[bool][]int{true: {0, 10, 20}, false: {0, 6000, 12_000}} {
		timed(t, ms(want...), func(t *testing.T, log *ratetest.Log) {
			api := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { log.Add() })
			limited := must(protectByPlan(api, func(string) bool { return paid }, func(*http.Request) string { return "ann" }))
			transport := must(spreadingTransport(site(limited.ServeHTTP)))
			for range 3 {
				get(transport)
			}
		})
	}
}

func TestEvenlySpacedRequests(t *testing.T) {
	timed(t, ms(0, 101), func(_ *testing.T, log *ratetest.Log) {
		transport := must(evenlySpaced(site(func(http.ResponseWriter, *http.Request) {})))
		get(transport)
		log.Add()
		get(transport)
		get(transport)
		log.Add()
	})
}

func TestBehindAProxyEachForwardedClientHasOneLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limited := must(protectBehindProxy(http.NotFoundHandler()))
		from := func(addr string) int {
			req, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
			req.Header.Set("X-Real-IP", addr)
			limited.ServeHTTP(w, req)
			return w.Code
		}
		for port := range 20 {
			assert.Equal(t, 404, from(fmt.Sprint("203.0.113.7:", port)))
		}
		assert.Equal(t, []int{429, 404}, []int{from("203.0.113.7"), from("203.0.113.8")})
	})
}
