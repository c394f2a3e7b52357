package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/internal/testserver"
)

func TestMain(m *testing.M) {
	testprog.Main(replica)
	m.Run()
}

const shortDay, callsADay = 6 * time.Second, 40

// replica is a real process, which calls the vendor until it is interrupted.
func replica() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	rdb := redis.NewClient(&redis.Options{Addr: os.Args[1]})
	defer rdb.Close()
	midnight := func(after time.Time) time.Time { return after.Truncate(shortDay).Add(shortDay) }
	p := must(vendorPool(rdb, callsADay, midnight, func(_ context.Context, url string) error {
		resp, err := http.Get(url)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}))
	fmt.Println("started")
	for p.Submit(ctx, os.Args[2]) == nil {
	}
	_, _ = p.Stop(context.Background()) // the backlog is not wanted
	fmt.Println("failed:", p.Stats().Failed)
}

// A strictVendor refuses an 11th call in any second, a 6th at once, and any beyond the day's.
type strictVendor struct {
	answerAt func(arrived time.Time) time.Time

	mu                      sync.Mutex
	lastSecond              []time.Time
	days                    map[time.Time]int
	open                    int
	mostOpen, mostInASecond int
	refused                 map[string]int
}

func newStrictVendor(answerAt func(arrived time.Time) time.Time) *strictVendor {
	return &strictVendor{answerAt: answerAt, days: map[time.Time]int{}, refused: map[string]int{}}
}

// admit returns when to answer a call, or the zero time if it is refused.
func (v *strictVendor) admit() time.Time {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	day := now.Truncate(shortDay)
	v.lastSecond = slices.DeleteFunc(v.lastSecond, func(at time.Time) bool { return now.Sub(at) >= time.Second })
	switch {
	case len(v.lastSecond) == 10:
		v.refused["a second"]++
	case v.days[day] == callsADay:
		v.refused["a day"]++
	case v.open == 5:
		v.refused["at once"]++
	default:
		v.lastSecond, v.days[day], v.open = append(v.lastSecond, now), v.days[day]+1, v.open+1
		v.mostOpen, v.mostInASecond = max(v.mostOpen, v.open), max(v.mostInASecond, len(v.lastSecond))
		return v.answerAt(now)
	}
	return time.Time{}
}

func (v *strictVendor) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	at := v.admit()
	if at.IsZero() {
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	time.Sleep(time.Until(at))
	v.mu.Lock()
	defer v.mu.Unlock()
	v.open--
}

func TestTheStrictVendorEnforcesAllThreeLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newStrictVendor(func(arrived time.Time) time.Time { return arrived.Add(300 * time.Millisecond) })
		var calls sync.WaitGroup
		for range 300 {
			calls.Go(func() { v.ServeHTTP(httptest.NewRecorder(), nil) })
			time.Sleep(20 * time.Millisecond)
		}
		calls.Wait()
		assert.Len(t, v.refused, 3)
	})
}

func TestThreeProcessesKeepAWholeContractThroughRestarts(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs for five short days")
	}
	t.Parallel()
	server := testserver.Start(t, testserver.Redis())
	first := time.Now().Truncate(shortDay).Add(shortDay)
	// On the second day and the third, calls are slow, and all that are open end together.
	v := newStrictVendor(func(arrived time.Time) time.Time {
		if day := arrived.Sub(first) / shortDay; day == 1 || day == 2 {
			return arrived.Truncate(shortDay / 4).Add(shortDay / 4)
		}
		return arrived.Add(20 * time.Millisecond)
	})
	vendor := httptest.NewServer(v)
	defer vendor.Close()

	start := func() *testprog.Process {
		p := testprog.Start(t, "", server.Addr, vendor.URL)
		p.Await(&p.Stdout, 1)
		return p
	}
	stop := func(p *testprog.Process) {
		p.Signal(os.Interrupt)
		require.Zero(t, p.Wait(), p.Stderr.String())
		assert.Equal(t, []string{"started", "failed: 0"}, p.Stdout.Lines())
	}
	replicas := []*testprog.Process{start(), start(), start()}
	for i := 0; time.Since(first) < 4*shortDay; i = (i + 1) % len(replicas) {
		time.Sleep(2500 * time.Millisecond)
		stop(replicas[i])
		replicas[i] = start()
	}
	replicas[0].Signal(os.Kill)
	replicas[0] = start()
	time.Sleep(time.Until(first.Add(5 * shortDay)))
	for _, p := range replicas {
		stop(p)
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	var days []int
	for day := range time.Duration(5) {
		days = append(days, v.days[first.Add(day*shortDay)])
	}
	t.Log("calls on each day:", days)
	assert.Empty(t, v.refused)
	assert.Equal(t, 5, v.mostOpen)
	assert.GreaterOrEqual(t, v.mostInASecond, 9)
	assert.GreaterOrEqual(t, slices.Max(days), callsADay-5)
	assert.Positive(t, slices.Min(days))
}
