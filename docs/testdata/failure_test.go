package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
)

func TestAPatientPoolLosesNothingToAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := ratetest.NewLog()
		p := must(patient(func(context.Context, int) error {
			if log.Add(); log.Now() < 18*time.Second {
				return errors.New("connection refused")
			}
			return nil
		}))
		finish(t, p, make([]int, 100)...)
		assert.Equal(t, int64(100), p.Stats().Succeeded)
		assert.Len(t, log.Times(), 100+5+3)
	})
}

func TestMetrics(t *testing.T) {
	registry, w := prometheus.NewRegistry(), httptest.NewRecorder()
	p, err := measured(logging[string](ratetest.NewLog()), registry)
	require.NoError(t, err)
	finish(t, p, "a")
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	assert.Contains(t, w.Body.String(), `drip_pool_jobs_ended_total{pool="mail",result="succeeded"} 1`)
	assert.Contains(t, w.Body.String(), `drip_pool_attempt_duration_seconds_count{pool="mail",result="ok"} 1`)
}
