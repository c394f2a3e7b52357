package poolprom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/drip/drip/contrib/poolprom"
	"github.com/drip/drip/pool"
)

func ExampleMetrics() {
	metrics := poolprom.NewMetrics[string]("mail")
	p, err := pool.New(func(context.Context, string) error { return nil },
		pool.Config[string]{Workers: 4, OnAttempt: metrics.OnAttempt})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Stop(context.Background()) //nolint:errcheck // no job is left by then
	metrics.Watch(p)
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics)

	if err := p.Do(context.Background(), "welcome"); err != nil {
		fmt.Println(err)
	}

	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "drip_pool_attempt_duration_seconds_count") || strings.HasPrefix(line, "drip_pool_breakers_open") {
			fmt.Print(line)
		}
	}
	// Output:
	// drip_pool_attempt_duration_seconds_count{pool="mail",result="error"} 0
	// drip_pool_attempt_duration_seconds_count{pool="mail",result="ok"} 1
	// drip_pool_attempt_duration_seconds_count{pool="mail",result="throttled"} 0
	// drip_pool_breakers_open{pool="mail"} 0
}
