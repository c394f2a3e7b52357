package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/ratetest"
)

// Each prompt is estimated at the whole quota, which refills at 1,500 tokens a second.
func TestATokenQuotaIsChargedTheTrueCostOrElseTheEstimate(t *testing.T) {
	text := strings.Repeat("word", 89_000)
	for _, first := range []struct {
		used, wait int
		err        error
	}{{used: 1500, wait: 1000}, {used: 180_000, wait: 120_000}, {err: errors.New("timed out"), wait: 60_000}} {
		timed(t, ms(0, first.wait), func(t *testing.T, log *ratetest.Log) {
			p := must(metered(func(context.Context, string) (int, error) {
				log.Add()
				return first.used, first.err
			}))
			for range 2 {
				assert.Equal(t, first.err, p.Do(t.Context(), &Prompt{Text: text}))
			}
			finish(t, p)
		})
	}
}

func TestThrottledReadersShareTheirBandwidth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data, meter, start := bytes.Repeat([]byte("0123456789abcdef"), 1<<16), must(bandwidth(readChunk)), time.Now()
		var readers sync.WaitGroup
		for _, r := range []io.Reader{bytes.NewReader(data), iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(data)))} {
			readers.Go(func() { assert.True(t, bytes.Equal(data, must(io.ReadAll(throttledReader{t.Context(), r, meter})))) })
		}
		readers.Wait()
		assert.InDelta(t, 2*len(data)/readChunk-1, time.Since(start).Seconds(), 0.01)
	})
}

func TestAThrottledReaderEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		n, err := io.Copy(io.Discard, throttledReader{ctx, bytes.NewReader(make([]byte, 1<<20)), must(bandwidth(1000))})
		require.ErrorIs(t, err, context.Canceled)
		assert.LessOrEqual(t, n, int64(2*readChunk))
	})
}
