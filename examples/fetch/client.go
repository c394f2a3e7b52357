package main

import (
	"log"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/drip/drip/httplimit"
)

// A client makes the requests, and counts the 429s beneath any retries.
type client struct {
	http     http.Client
	base     *http.Transport
	adaptive *httplimit.Transport // nil without -adaptive
	refused  atomic.Int64
}

func newClient() (c *client, err error) {
	c = &client{base: http.DefaultTransport.(*http.Transport).Clone()}
	c.base.MaxIdleConnsPerHost = *workers
	c.http.Transport = c
	if *adaptive {
		c.adaptive, err = httplimit.NewTransport(httplimit.Config{
			Base:        c,
			Rate:        rate,
			Burst:       *burst,
			Adaptive:    true,
			MaxAttempts: 5,
			Key:         func(req *http.Request) string { return host(req.URL) },
		})
		c.http.Transport = c.adaptive
	}
	return c, err
}

func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := c.base.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusTooManyRequests {
		c.refused.Add(1)
	}
	return resp, err
}

// printRates names the hosts for which -adaptive found a limit under the ceiling.
func (c *client) printRates(urls []string) {
	if c.adaptive == nil {
		return
	}
	seen := map[string]bool{}
	for _, text := range urls {
		if u, err := url.Parse(text); err == nil && !seen[host(u)] {
			seen[host(u)] = true
			if settled := c.adaptive.Rate(host(u)); settled != rate {
				log.Printf("%s settled at %.4g/s", host(u), settled.PerSecond())
			}
		}
	}
}

func host(u *url.URL) string { return strings.ToLower(u.Host) }
