package redislimit_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/internal/testserver"
)

const (
	fleetSlots, fleetCall = 5, 100 * time.Millisecond
	fleetSpan             = 10 * time.Second
)

// child is the main function of a real process. Its arguments are what to do, and Redis's address.
func child() {
	client := redis.NewClient(&redis.Options{Addr: os.Args[2]})
	defer client.Close()
	slots, err := redislimit.NewSlots(client, "limit:", sized(fleetSlots))
	if err != nil {
		panic(err)
	}
	switch os.Args[1] {
	case "hold":
		holdAll(slots)
	case "loop":
		loop(slots)
	case "fetch":
		fetch(slots)
	}
}

// holdAll holds every slot until it is interrupted or loses them, and prints when each thing happens.
func holdAll(slots *redislimit.Slots) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	lost, release, err := slots.Acquire(ctx, "", fleetSlots)
	for ; err != nil; lost, release, err = slots.Acquire(ctx, "", fleetSlots) {
		time.Sleep(10 * ms)
	}
	defer release()
	fmt.Println("held", time.Now().UnixNano())
	select {
	case <-lost:
		fmt.Println("lost", time.Now().UnixNano())
	case <-ctx.Done():
		fmt.Println("done", time.Now().UnixNano())
	}
}

func work(release func()) {
	defer release()
	start := time.Now()
	time.Sleep(fleetCall)
	fmt.Println(start.UnixNano(), time.Now().UnixNano())
}

// loop has callers that each wait for a slot, as a transport's do.
func loop(slots *redislimit.Slots) {
	during(fleetSpan+2*time.Second, slices.Repeat([]func(context.Context){func(ctx context.Context) {
		if _, release, err := slots.Acquire(ctx, "", 1); err == nil {
			work(release)
		}
	}}, fleetSlots)...)
}

// fetch waits for one slot at a time and hands it on, as a pool does.
func fetch(slots *redislimit.Slots) {
	during(fleetSpan+2*time.Second, func(ctx context.Context) {
		if _, release, err := slots.Acquire(ctx, "", 1); err == nil {
			go work(release)
		}
	})
	time.Sleep(2 * fleetCall)
}

// BenchmarkThreeProcessesShareFiveSlots runs calls of 100 ms with Redis 2 ms away. It leaves
// out the first and last second. Calls to Redis include those that release.
func BenchmarkThreeProcessesShareFiveSlots(b *testing.B) {
	for _, mode := range []string{"loop", "fetch"} {
		b.Run(mode, func(b *testing.B) {
			for b.Loop() {
				measureFleet(b, mode)
			}
		})
	}
}

func measureFleet(b *testing.B, mode string) {
	server := testserver.Start(b, testserver.Redis())
	proxy, err := server.Proxy()
	require.NoError(b, err)
	defer proxy.Stop()
	proxy.SetDelay(2 * ms)
	admin := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer admin.Close()
	scriptCalls := func() (n float64) {
		_, stats, _ := strings.Cut(admin.Info(b.Context(), "commandstats").Val(), "cmdstat_evalsha:calls=")
		stats, _, _ = strings.Cut(stats, ",")
		n, err := strconv.ParseFloat(stats, 64)
		require.NoError(b, err)
		return n
	}

	far := redis.NewClient(&redis.Options{Addr: proxy.Addr})
	defer far.Close()
	roundTrip := took(func() {
		for range 200 {
			require.NoError(b, far.Ping(b.Context()).Err())
		}
	}) / 200

	var fleet []*testprog.Process
	for range 3 {
		fleet = append(fleet, testprog.Start(b, "", mode, proxy.Addr))
	}
	time.Sleep(time.Second)
	before, from := scriptCalls(), time.Now().UnixNano()
	time.Sleep(fleetSpan)
	calls, to := scriptCalls()-before, time.Now().UnixNano()

	var busy, least int64 = 0, math.MaxInt64
	changes := map[int64]int{}
	for _, p := range fleet {
		require.Zero(b, p.Wait(), p.Stderr.String())
		var own int64
		for _, line := range p.Stdout.Lines() {
			var start, end int64
			_, err := fmt.Sscan(line, &start, &end)
			require.NoError(b, err)
			own += max(min(end, to)-max(start, from), 0)
			changes[start]++
			changes[end]--
		}
		busy, least = busy+own, min(least, own)
	}
	var inUse gauge
	for _, at := range slices.Sorted(maps.Keys(changes)) {
		inUse.add(changes[at])
	}
	require.EqualValues(b, fleetSlots, inUse.peak.Load())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(roundTrip.Seconds()*1000, "ms/ping")
	b.ReportMetric(100*float64(busy)/float64(fleetSlots*(to-from)), "%busy")
	b.ReportMetric(100*float64(least)/float64(busy), "%least-share")
	b.ReportMetric(calls/float64(len(fleet))/time.Duration(to-from).Seconds(), "calls/s/process")
}
