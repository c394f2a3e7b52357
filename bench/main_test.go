package main

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/testprog"
	"github.com/drip/drip/internal/testserver"
)

func TestMain(m *testing.M) {
	testprog.Main(main)
	// Importing ants starts its default pool.
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

func TestASmallRunFillsEveryTableAndDrawsEveryChart(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs every benchmark")
	}
	testserver.Start(t, testserver.Nginx(1, 1)).Stop()
	testserver.Start(t, testserver.Redis()).Stop()
	dir := t.TempDir()
	var blank strings.Builder
	for _, s := range sections {
		fmt.Fprintf(&blank, "About %[1]s.\n<!-- %[1]s -->\nstale\n<!-- end -->\n", s.name)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "benchmarks.md"), []byte(blank.String()), 0o600))

	p := testprog.Start(t, "", "-docs", dir, "-scale", "0.02")
	require.Zero(t, p.Wait(), p.Stderr.String())
	page, err := os.ReadFile(filepath.Join(dir, "benchmarks.md"))
	require.NoError(t, err)
	assert.NotRegexp(t, `stale|%!`, string(page))
	for _, s := range sections {
		assert.Regexp(t, fmt.Sprintf(`About %[1]s.\n<!-- %[1]s -->\n(\|.*\|\n){3,}<!-- end -->`, s.name), string(page))
	}
	for _, name := range []string{"jobs", "durable", "allow", "buckets"} {
		svg, err := os.ReadFile(filepath.Join(dir, "img", name+".svg"))
		require.NoError(t, err)
		assert.NoError(t, xml.Unmarshal(svg, new(struct{})), name)
	}
}

func TestInterleaveTakesTurnsAndReturnsMedians(t *testing.T) {
	var calls float64
	next := func() float64 {
		calls++
		return calls * calls
	}
	assert.Equal(t, []float64{9, 16}, interleave(3, next, next))
}
