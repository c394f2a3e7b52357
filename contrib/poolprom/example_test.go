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

func ExampleNewCollector() {
	p, err := pool.New(func(context.Context, string) error { return nil }, pool.Config[string]{Workers: 4})
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(poolprom.NewCollector(p, "mail"))

	if err := p.Submit(context.Background(), "welcome"); err != nil {
		log.Fatal(err)
	}
	if _, err := p.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}

	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "drip_pool_jobs_ended_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// drip_pool_jobs_ended_total{pool="mail",result="failed"} 0
	// drip_pool_jobs_ended_total{pool="mail",result="succeeded"} 1
	// drip_pool_jobs_ended_total{pool="mail",result="withdrawn"} 0
}
