package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/internal/testserver"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// The outage's times are in seconds, and its rates are for each second.
const (
	outageBegins, outageEnds, outageRunEnds = 8, 26, 50
	outageArrivals, outageLimit             = 50, 150
)

// An outageRun is a pool that calls nginx, and the times of its calls.
type outageRun struct {
	*pool.Pool[int]
	name           string
	served, failed *ratetest.Log
}

func startOutageRun(name string, breaker pool.Breaker, get func() error) outageRun {
	r := outageRun{name: name, served: ratetest.NewLog(), failed: ratetest.NewLog()}
	r.Pool = must(pool.New(func(context.Context, int) error {
		err := get()
		if err != nil {
			r.failed.Add()
		} else {
			r.served.Add()
		}
		return err
	}, pool.Config[int]{
		Workers: 16, Capacity: outageArrivals * outageRunEnds, MaxAttempts: 3, Breaker: breaker,
		Limit:  pool.LeakyBucket(ticker.Per(outageLimit, scaled(time.Second))),
		OnDone: func(int, error) {},
	}))
	return r
}

// outage gives two pools the same jobs while their nginx is stopped and started, and draws their calls.
func outage() table {
	server := must(testserver.Nginx(1_000_000, 10_000).Start())
	defer server.Stop()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
	defer client.CloseIdleConnections()
	get := func() error {
		resp, err := client.Get("http://" + server.Addr)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err = io.Copy(io.Discard, resp.Body); resp.StatusCode != http.StatusOK {
			return errors.New(resp.Status)
		}
		return err
	}

	second, start := scaled(time.Second), time.Now()
	runs := []outageRun{
		startOutageRun("three attempts", pool.Breaker{}, get),
		startOutageRun("three attempts and a breaker", pool.Breaker{Failures: 5, Cooldown: 5 * second}, get),
	}
	for job := range outageArrivals * outageRunEnds {
		time.Sleep(time.Duration(job)*second/outageArrivals - time.Since(start))
		switch job {
		case outageArrivals * outageBegins:
			server.Quit()
		case outageArrivals * outageEnds:
			check(server.Restart())
		}
		for _, r := range runs {
			check(r.Submit(background, job))
		}
	}

	var c chart
	t := table{"pool | jobs | jobs lost | calls that failed"}
	for i, r := range runs {
		must(r.Shutdown(background))
		t.row("%s | %d | %d | %d", r.name, r.Stats().Accepted, r.Stats().Failed, len(r.failed.Times()))
		r.draw(&c, 76+170*float64(i), second)
	}
	for s := 0; s <= outageRunEnds; s += 10 {
		c.text(outageX(s), 386, "middle", fmt.Sprint(s, " s"))
	}
	for i, entry := range [][2]string{{"succeeded", blue}, {"failed", orange}} {
		c.box(570+100*float64(i), 15, 12, 12, entry[1])
		c.text(587+100*float64(i), 26, "start", entry[0])
	}
	c.save("outage", fmt.Sprintf("Calls in each second, with %d new jobs a second", outageArrivals), 400)
	return t
}

const orange, paleGrey = "#d9600f", "#eceff2"

func outageX(s int) float64 { return 56 + (chartWidth-56-28)*float64(s)/outageRunEnds }

// draw gives each second a bar, with the calls that failed on top of those that succeeded.
func (r outageRun) draw(c *chart, top float64, second time.Duration) {
	const height, perCall, thinnest = 120, 100.0 / outageLimit, 2
	base := top + height
	c.text(outageX(0), top-8, "start", fmt.Sprintf("With %s: %d jobs lost", r.name, r.Stats().Failed))
	c.box(outageX(outageBegins), top, outageX(outageEnds)-outageX(outageBegins), height, paleGrey)
	c.text(outageX((outageBegins+outageEnds)/2), top+14, "middle", "nginx is down")
	for calls := 0; calls <= outageLimit; calls += outageArrivals {
		c.text(outageX(0)-8, base-perCall*float64(calls)+4, "end", fmt.Sprint(calls))
	}
	c.box(outageX(0), base, outageX(outageRunEnds)-outageX(0), 1, grey)

	stacked := map[int]float64{}
	for _, series := range []struct {
		log  *ratetest.Log
		fill string
	}{{r.served, blue}, {r.failed, orange}} {
		calls := map[int]float64{}
		for _, at := range series.log.Times() {
			calls[int(at/second)]++
		}
		for s := range outageRunEnds {
			if calls[s] > 0 {
				bar := max(perCall*calls[s], thinnest) // so that a lone probe shows
				stacked[s] += bar
				c.box(outageX(s)+1, base-stacked[s], outageX(1)-outageX(0)-2, bar, series.fill)
			}
		}
	}
}
