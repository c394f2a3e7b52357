package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestPlansAreReadAsPeopleSaveThem(t *testing.T) {
	want := map[string]pool.Limit{
		"*":    pool.TokenBucket(ticker.Per(20, time.Second), 3),
		"acme": pool.LeakyBucket(ticker.Per(10, time.Second)),
	}
	for _, text := range []string{
		`{"*": "20/s burst 3", "acme": "10/s"}`,
		"\ufeff{\r\n\t\"*\": \"20/s burst 3\",\r\n\r\n\t\"acme\": \"10/s\"\r\n}\r\n\r\n",
		`{" Acme ": " 600 Per Minute", "*": "20/S, Burst=3"}`,
	} {
		got, err := parsePlans([]byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestABadFileIsReportedOnce(t *testing.T) {
	p := plans{path: filepath.Join(t.TempDir(), "plans.json")}
	require.NoError(t, os.WriteFile(p.path, nil, 0o600))
	_, err := p.reload()
	require.ErrorContains(t, err, "plans.json: line 1")
	changed, err := p.reload()
	require.NoError(t, err)
	assert.False(t, changed)
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                       "line 1: unexpected end",
		"{\n\"*\": \"1/s\",\n}":                  "line 3: invalid character '}'",
		`["1/s"]`:                                "want an object",
		`{"acme": "1/s"}`:                        `no plan for "*"`,
		`{"*": "1/s", "acme": "fast"}`:           `the plan for "acme": drip: invalid`,
		`{"*": "1/s", "acme": 5}`:                `the plan for "acme": json: cannot unmarshal number`,
		`{"*": "1/s", "acme": null}`:             `the plan for "acme": want a rate`,
		`{"*": "no limit"}`:                      `want a rate, or "unlimited"`,
		`{"*": "1/s", "a": "1/s", "A": "2/min"}`: `"a" has two plans`,
		`{"a": "1/s", "*": "1/s", "a": "2/min"}`: `"a" has two plans`,
		`{"*": "1/s", "*": "1/s"}`:               `"*" has two plans`,
		`{"*": "1/s"} {"*": "2/s"}`:              "line 1: invalid character '{'",
	} {
		_, err := parsePlans([]byte(text))
		assert.ErrorContains(t, err, cause, text)
	}
}
