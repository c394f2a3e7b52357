package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/examples/internal/inmemory"
	"github.com/drip/drip/internal/testprog"
)

func TestMain(m *testing.M) {
	testprog.Main(main)
	goleak.VerifyTestMain(m)
}

func feed(ctx context.Context, h http.Handler, docs []document) (printed string, err error) {
	var out strings.Builder
	err = run(ctx, &out, client{inmemory.Client(h), "http://index.test"}, docs)
	return out.String(), err
}

func TestEveryGoodDocumentIsStoredOnceInFullBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x, docs, start := newIndex(), sampleDocuments(2000), time.Now()
		printed, err := feed(t.Context(), x, docs)
		require.NoError(t, err)
		assert.Equal(t, "document 417: it has no title\ndocument 1417: it has no title\n"+
			"1998 indexed, 2 failed and 0 left, after 200 retries\n", printed)
		slices.SortFunc(x.stored, func(a, b document) int { return a.ID - b.ID })
		assert.Equal(t, slices.DeleteFunc(docs, func(d document) bool { return d.Title == "" }), x.stored)
		assert.Equal(t, 1, x.tries[417], "a rejected document is not sent again")
		assert.LessOrEqual(t, time.Since(start), 1300*time.Millisecond, "eleven full calls, and the last retries")
	})
}

func TestACallThatFailsWholeIsSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		x := newIndex()
		printed, err := feed(t.Context(), http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if calls.Add(1) == 1 {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			x.ServeHTTP(w, req)
		}), sampleDocuments(9))
		require.NoError(t, err)
		assert.Equal(t, "9 indexed, 0 failed and 0 left, after 9 retries\n", printed)
	})
}

func TestAnInterruptedRunCountsWhatTheIndexHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		x := newIndex()
		printed, err := feed(ctx, x, sampleDocuments(5000))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Len(t, x.stored, 180)
		assert.Equal(t, "180 indexed, 0 failed and 4820 left, after 20 retries\n", printed)
	})
}

func TestCtrlCStopsTheProgramAndCountsEveryDocument(t *testing.T) {
	p := testprog.Start(t, "")
	assert.Equal(t, "document 417: it has no title", p.Await(&p.Stdout, 1)[0])
	p.Signal(os.Interrupt)
	require.Equal(t, 1, p.Wait())
	assert.Contains(t, p.Stderr.String(), "stopped early")
	var indexed, failed, left int
	lines := p.Stdout.Lines()
	_, err := fmt.Sscanf(lines[len(lines)-1], "%d indexed, %d failed and %d left", &indexed, &failed, &left)
	require.NoError(t, err)
	assert.Equal(t, len(lines)-1, failed)
	assert.Positive(t, indexed)
	assert.Positive(t, left)
}
