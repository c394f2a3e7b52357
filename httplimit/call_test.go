package httplimit_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/ticker"
)

type limiterFunc func(context.Context) error

func (f limiterFunc) WaitN(ctx context.Context, _ int) error { return f(ctx) }

func getWithin(t *testing.T, d time.Duration) *http.Request {
	return httptest.NewRequestWithContext(within(t, d), http.MethodGet, site, nil)
}

func TestUnderALongHoldTheRefusedGetTheirWholeRefusalAndOthersATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		page := strings.Repeat("slow down ", 10_000)
		r := newRig(t, httplimit.Config{Rate: perSecond(10)}, withBody(429, "Retry-After: 30", newBody(page)))
		resp, err := r.RoundTrip(getWithin(t, 5*time.Second))
		require.NoError(t, err)
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, page, string(text))

		_, err = (&http.Client{Transport: r, Timeout: 5 * time.Second}).Get(site)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.True(t, os.IsTimeout(err))
		assert.Zero(t, r.Now())
	})
}

func TestARetryThatALaterHoldMakesHopelessGetsItsRefusalThen(t *testing.T) {
	for size, wantErr := range map[int]error{16 << 10: nil, 1 << 20: io.ErrUnexpectedEOF} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, httplimit.Config{Rate: ticker.Unlimited()}, func(n int, _ *http.Request) *http.Response {
				if n == 1 {
					time.Sleep(time.Second)
					return response(429, "Retry-After: 90")
				}
				resp := response(429, "Retry-After: 2")
				resp.Body = newBody(strings.Repeat("x", size))
				return resp
			})
			go r.get(site)
			synctest.Wait()
			resp, err := r.RoundTrip(getWithin(t, 5*time.Second))
			require.NoError(t, err)
			assert.Equal(t, time.Second, r.Now())
			assert.Equal(t, "2", resp.Header.Get("Retry-After"))
			text, err := io.ReadAll(resp.Body)
			require.ErrorIs(t, err, wantErr)
			assert.GreaterOrEqual(t, len(text), 16<<10)
		})
	}
}

func TestACancelDuringARetrysWaitIsAnErrorAndClosesTheRefusal(t *testing.T) {
	for _, headers := range []string{"", "Retry-After: 5"} {
		synctest.Test(t, func(t *testing.T) {
			refusal := newBody("no")
			r := newRig(t, httplimit.Config{Rate: perSecond(100)}, withBody(429, headers, refusal))
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(20*time.Millisecond, cancel)
			_, err := r.do(httptest.NewRequestWithContext(ctx, http.MethodGet, site, nil))
			require.ErrorIs(t, err, context.Canceled)
			assert.True(t, refusal.closed)
		})
	}
}

func TestARefusalWhoseBodyStallsIsDroppedAfterAMoment(t *testing.T) {
	for _, classify := range []func(*http.Response, []byte, verdict) verdict{nil, func(_ *http.Response, _ []byte, v verdict) verdict { return v }} {
		synctest.Test(t, func(t *testing.T) {
			stalled, server := io.Pipe()
			r := newRig(t, httplimit.Config{Rate: ticker.Per(1, 2*time.Second), Classify: classify}, withBody(429, "", stalled))
			time.AfterFunc(501*time.Millisecond, func() {
				_, err := server.Write([]byte("x"))
				assert.ErrorIs(t, err, io.ErrClosedPipe)
			})
			assert.Equal(t, 200, r.get(site))
			assert.Equal(t, ms(0, 2000), r.Times())
		})
	}
}

func TestAStalledRefusalGivesUpItsRealConnection(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if requests.Add(1) == 1 {
			w.Header().Set("Retry-After-Ms", "1")
			w.WriteHeader(http.StatusTooManyRequests)
			_ = http.NewResponseController(w).Flush()
			<-req.Context().Done()
		}
	}))
	defer server.Close()
	transport, err := httplimit.NewTransport(httplimit.Config{Rate: ticker.Unlimited(), Base: &http.Transport{MaxConnsPerHost: 1}})
	require.NoError(t, err)
	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, 200, resp.StatusCode)
}

// A server can refuse on the headers alone, and Base then goes on sending the first body.
func TestAnUploadThatIsRewoundForItsRetryArrivesWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want := bytes.Repeat([]byte("0123456789"), 100)
		shared := bytes.NewReader(want)
		rewind := func() (io.ReadCloser, error) {
			_, err := shared.Seek(0, io.SeekStart)
			return io.NopCloser(slowReader{shared}), err
		}
		var (
			got     []byte
			sending sync.WaitGroup
		)
		r := newRig(t, httplimit.Config{Rate: ticker.Unlimited()}, func(n int, req *http.Request) *http.Response {
			if n == 1 {
				sending.Go(func() { _, _ = io.Copy(io.Discard, req.Body) })
				return response(429, "Retry-After-Ms: 25")
			}
			got, _ = io.ReadAll(req.Body)
			return response(200, "")
		})
		req := httptest.NewRequest(http.MethodPut, site, slowReader{shared})
		req.GetBody = rewind
		status, err := r.do(req)
		sending.Wait()
		require.NoError(t, err)
		assert.Equal(t, 200, status)
		assert.Equal(t, want, got)
		assert.Equal(t, ms(0, 30), r.Times(), "the retry waits for the read that is under way")
	})
}

// A slowReader takes 10 ms over each 10 bytes.
type slowReader struct{ io.Reader }

func (r slowReader) Read(b []byte) (int, error) {
	time.Sleep(10 * time.Millisecond)
	return r.Reader.Read(b[:min(len(b), 10)])
}

func TestAnUploadStuckInAReadIsNotRetriedPastItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, source := io.Pipe()
		defer source.Close()
		r := newRig(t, httplimit.Config{Rate: ticker.Unlimited()}, func(_ int, req *http.Request) *http.Response {
			go io.Copy(io.Discard, req.Body) //nolint:errcheck // it ends with the test
			return response(429, "")
		})
		req := httptest.NewRequestWithContext(within(t, time.Second), http.MethodPut, site, struct{ io.Reader }{stuck})
		req.GetBody = func() (io.ReadCloser, error) { return newBody("x"), nil }
		status, err := r.do(req)
		require.NoError(t, err)
		assert.Equal(t, 429, status)
		assert.Equal(t, time.Second, r.Now())
	})
}

func TestAQuotaThatCannotBePaidInTimeIsATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		meter, err := ticker.NewMeter(ticker.Per(1, time.Hour), 1)
		require.NoError(t, err)
		require.True(t, meter.Allow())
		errDown := errors.New("down")
		for name, quota := range map[string]limiterFunc{
			"a Meter": meter.Wait,
			"x/time":  func(context.Context) error { return errors.New("rate: Wait(n=1) would exceed context deadline") },
			"one that waits": func(ctx context.Context) error {
				<-ctx.Done()
				return fmt.Errorf("gave up: %w", ctx.Err())
			},
			"broken": func(context.Context) error { return errDown },
		} {
			var paid atomic.Bool
			r := newRig(t, httplimit.Config{Rate: perSecond(100), Quota: limiterFunc(func(ctx context.Context) error {
				if paid.CompareAndSwap(false, true) {
					return nil
				}
				return quota(ctx)
			})}, always(429, ""))
			status, retryErr := r.do(getWithin(t, time.Second))
			_, err := (&http.Client{Transport: r}).Do(must(http.NewRequestWithContext(within(t, time.Second), http.MethodGet, site, nil)))
			if name == "broken" {
				require.ErrorIs(t, retryErr, errDown)
				require.ErrorIs(t, err, errDown)
				assert.False(t, os.IsTimeout(err))
				continue
			}
			require.NoError(t, retryErr, name)
			assert.Equal(t, 429, status, name)
			require.ErrorIs(t, err, context.DeadlineExceeded, name)
			assert.True(t, os.IsTimeout(err), name)
		}
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
