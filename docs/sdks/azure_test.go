package sdks

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// azurePutter returns a function that uploads to url as a client made from azcore does.
func azurePutter(t *testing.T, url string, base http.RoundTripper) func(io.ReadSeeker) error {
	options := policy.ClientOptions{Transport: &http.Client{Transport: base}}
	require.NoError(t, limitAzure(&options))
	pipeline := runtime.NewPipeline("test", "v0.0.0", runtime.PipelineOptions{}, &options)
	return func(body io.ReadSeeker) error {
		req, err := runtime.NewRequest(t.Context(), http.MethodPut, url)
		if err != nil {
			return err
		}
		if err := req.SetBody(streaming.NopCloser(body), "application/octet-stream"); err != nil {
			return err
		}
		resp, err := pipeline.Do(req)
		if err == nil && !runtime.HasStatusCode(resp, http.StatusCreated) {
			return runtime.NewResponseError(resp)
		}
		return err
	}
}

func TestAzuresThrottlingIsWaitedOutAndLosesNoCall(t *testing.T) {
	for _, tt := range []struct {
		status int
		header string
	}{{429, "Retry-After-Ms"}, {429, "X-Ms-Retry-After-Ms"}, {503, ""}} { // Storage's ServerBusy names no wait
		synctest.Test(t, func(t *testing.T) {
			limit, named := bucket{perSecond: 20}, ban{}
			put := azurePutter(t, endpoint, serve(t, func(w http.ResponseWriter, req *http.Request) {
				text, _ := io.ReadAll(req.Body)
				assert.Equal(t, "hello", string(text))
				named.inForce()
				switch wait := limit.take(); {
				case wait == 0:
					reply(w, 201, "")
				case tt.header == "":
					reply(w, tt.status, "", "X-Ms-Error-Code", "ServerBusy")
				default:
					named.impose(wait)
					reply(w, tt.status, "", tt.header, fmt.Sprint(wait.Milliseconds()))
				}
			}))
			took := allSucceed(t, 300, func(int) error { return put(bytes.NewReader([]byte("hello"))) })
			assert.Less(t, took, 20*time.Second, "the limit allows 14 s")
			assert.Positive(t, limit.refused)
			assert.Zero(t, named.ignored)
		})
	}
}

func TestAzureAttemptsDoNotMultiply(t *testing.T) {
	for status, want := range map[int]int{429: 6, 503: 6, 500: 4, 404: 1} {
		synctest.Test(t, func(t *testing.T) {
			requests := 0
			put := azurePutter(t, endpoint, serve(t, func(w http.ResponseWriter, _ *http.Request) {
				requests++
				reply(w, status, `{"error": {"code": "TheReason"}}`)
			}))
			require.ErrorContains(t, put(bytes.NewReader(nil)), "TheReason")
			assert.Equal(t, want, requests, status)
		})
	}
}

// A slowFile keeps the first attempt in the middle of a read when the retry is due.
type slowFile struct{ io.ReadSeeker }

func (f slowFile) Read(b []byte) (int, error) {
	time.Sleep(10 * time.Second)
	return f.ReadSeeker.Read(b)
}

func TestAnAzureUploadThatIsRefusedMidwayArrivesWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // net/http reads once more, to find the file's end
		want := make([]byte, 128<<10)
		_, _ = rand.Read(want) // it never fails
		requests := 0
		put := azurePutter(t, endpoint, serve(t, func(w http.ResponseWriter, req *http.Request) {
			if requests++; requests == 1 {
				control := http.NewResponseController(w)
				assert.NoError(t, control.EnableFullDuplex())
				reply(w, 429, "", "Retry-After-Ms", "1", "Content-Length", "0")
				assert.NoError(t, control.Flush())
				_, _ = io.Copy(io.Discard, req.Body) // until the client gives it up
				return
			}
			got, err := io.ReadAll(req.Body)
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(want, got), "got %d bytes of %d", len(got), len(want))
			reply(w, 201, "")
		}))
		require.NoError(t, put(slowFile{bytes.NewReader(want)}))
		assert.Equal(t, 2, requests)
	})
}
