package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/testprog"
)

func TestMain(m *testing.M) {
	testprog.Main(main)
	goleak.VerifyTestMain(m)
}

// inMemory reaches the endpoints without a socket, which would stop synctest's clock.
type inMemory struct{}

func (inMemory) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	endpoint(w, req)
	return w.Result(), nil
}

func TestTheOthersAreNotDelayedAndEveryEventIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(&out, &http.Client{Transport: inMemory{}}, "http://hooks.test"))
		lines := strings.Split(out.String(), "\n")
		assert.Equal(t, "18 others 108 0 0 0 0s", strings.Join(strings.Fields(lines[1]), " "))

		var flood, dead row
		for i, r := range []*row{&flood, &dead} {
			_, err := fmt.Sscan(lines[2+i], new(string), &r.delivered, &r.failed, &r.refused, &r.left)
			require.NoError(t, err)
		}
		assert.Contains(t, []int{60, 61}, flood.delivered, "20/s for 3 s; the last permit ties with Stop")
		assert.Equal(t, 3000, flood.delivered+flood.refused+flood.left)
		assert.Equal(t, row{failed: 5, left: 1}, dead)
	})
}

func TestTheProgramRunsOverRealSockets(t *testing.T) {
	p := testprog.Start(t, "")
	require.Zero(t, p.Wait(), p.Stderr.String())
	assert.Regexp(t, `18 others +108 +0 +0 +0 `, p.Stdout.String())
}
