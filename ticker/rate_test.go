package ticker_test

import (
	"encoding/json"
	"flag"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/ticker"
)

const day = 24 * time.Hour

var spellings = map[string]ticker.Rate{
	"100/s":                   perSecond(100),
	"100/sec":                 perSecond(100),
	" 100 / SEC\r\n":          perSecond(100),
	"100\u00a0per\tSecond":    perSecond(100),
	"100 requests per second": perSecond(100),
	"100QPS":                  perSecond(100),
	"1e2/s":                   perSecond(100),
	"1_000/s":                 perSecond(1000),
	"5000 per hour":           ticker.Per(5000, time.Hour),
	"5000 an hour":            ticker.Per(5000, time.Hour),
	"10/2m":                   ticker.Per(5, time.Minute),
	"10 per 2 Minutes":        ticker.Per(5, time.Minute),
	"1 every 5s":              ticker.Per(12, time.Minute),
	"1/250ms":                 perSecond(4),
	"1/250µs":                 perSecond(4000),
	"1/1h30m":                 ticker.Per(16, day),
	"1/1.5 h":                 ticker.Per(16, day),
	"0.5/s":                   ticker.Per(1, 2*time.Second),
	".1/s":                    ticker.Per(1, 10*time.Second),
	"1000/day":                ticker.Per(1000, day),
	"7/week":                  ticker.Per(1, day),
	"600 rpm":                 perSecond(10),
	"10r/s":                   perSecond(10),
	"30R/M":                   ticker.Per(30, time.Minute),
	"Unlimited":               ticker.Unlimited(),

	"5,000 requests per hour": ticker.Per(5000, time.Hour),
	"1,000,000/day":           ticker.Per(1e6, day),
	"1.000.000/day":           ticker.Per(1e6, day),
	"1 000/h":                 ticker.Per(1000, time.Hour),
	"1\u202f000/h":            ticker.Per(1000, time.Hour),
	"10'000/h":                ticker.Per(10_000, time.Hour),
	"1,000.5/s":               ticker.Per(2001, 2*time.Second),
	"1.000,5/s":               ticker.Per(2001, 2*time.Second),
	"0,5/s":                   ticker.Per(30, time.Minute),
	"1,25/s":                  ticker.Per(75, time.Minute),
	"0,125/s":                 ticker.Per(1, 8*time.Second),
	"0.125/s":                 ticker.Per(1, 8*time.Second),
	"1.5/s":                   ticker.Per(90, time.Minute),
	"1.125e3/s":               perSecond(1125),
	"1/3,600s":                ticker.Per(1, time.Hour),
	"1/0,5 s":                 perSecond(2),
	"1/1.125s":                ticker.Per(1, 1125*time.Millisecond), // as Go prints that Duration

	"10k/day":                ticker.Per(10_000, day),
	"2.5 K a day":            ticker.Per(2500, day),
	"90K TPM":                ticker.Per(90_000, time.Minute),
	"1M/day":                 ticker.Per(1e6, day),
	"1m/m":                   ticker.Per(1e6, time.Minute),
	"2 million tokens a day": ticker.Per(2e6, day),

	"14 emails/s":              perSecond(14),
	"1 email per second":       perSecond(1),
	"10 queries per second":    perSecond(10),
	"10 keys/s":                perSecond(10),
	"10messages/s":             perSecond(10),
	"10 permits per second":    perSecond(10),
	"10 API calls each second": perSecond(10),
	"40k input tokens/min":     ticker.Per(40_000, time.Minute),
	"100 in 15 minutes":        ticker.Per(400, time.Hour),
	"100 logins in an hour":    ticker.Per(100, time.Hour),
	"1 in 1 min 30 s":          ticker.Per(40, time.Hour),
	"every 5s":                 ticker.Per(12, time.Minute),
	"Every minute":             ticker.Per(1, time.Minute),
}

func TestParseRateReadsWhatPeopleType(t *testing.T) {
	for text, want := range spellings {
		got, err := ticker.ParseRate(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestParseRateSaysWhatIsWrong(t *testing.T) {
	for text, why := range map[string]string{
		"100":                    `a number alone is ambiguous: "100/s"`,
		"10k":                    `a number alone is ambiguous: "10k/s"`,
		"":                       "a count per span",
		"fast":                   "a count per span",
		"every":                  "a count per span",
		"per second":             "a count per span",
		"10min 5s":               "a count per span",
		"1 0/s":                  `in place of "1 0"`,
		"1,000,00/s":             `in place of "1,000,00"`,
		"1.000.5/s":              `in place of "1.000.5"`,
		"10-20/s":                "a count such as",
		"50%/s":                  "a count such as",
		"NaN/s":                  "a count such as",
		"0/s":                    "positive",
		"-1/s":                   "positive",
		"1/0s":                   "positive",
		"1/-1s":                  "positive",
		"1/month":                "a span in",
		"1/5":                    "a span in",
		"1/1h m":                 "a span in",
		"1e99/s":                 "fewer digits",
		strings.Repeat("9", 1e6): "at most 256",
	} {
		_, err := ticker.ParseRate(text)
		assert.ErrorIs(t, err, ticker.ErrInvalid)
		assert.ErrorContains(t, err, why, "%.20q", text)
	}
}

func TestARatePrintsAsAPersonWouldWriteIt(t *testing.T) {
	for _, text := range []string{"100/s", "30/min", "5000/h", "1000/day", "100/week", "3/7s", "1/week", "1/7min", "10/7s", "unlimited"} {
		r, err := ticker.ParseRate(text)
		require.NoError(t, err)
		assert.Equal(t, text, r.String())
	}
}

func TestPerSecond(t *testing.T) {
	assert.InDelta(t, 0.5, ticker.Per(30, time.Minute).PerSecond(), 0)
	assert.True(t, math.IsInf(ticker.Unlimited().PerSecond(), 1))
	assert.Zero(t, ticker.Rate{}.PerSecond())
}

func TestARateWorksInFlagsAndJSON(t *testing.T) {
	var config struct{ Rate ticker.Rate }
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.Var(&config.Rate, "rate", "")
	require.NoError(t, flags.Parse([]string{"-rate", "600 RPM"}))

	text, err := json.Marshal(config)
	require.NoError(t, err)
	assert.JSONEq(t, `{"Rate": "10/s"}`, string(text))

	require.NoError(t, json.Unmarshal([]byte(`{"Rate": "2/h"}`), &config))
	require.ErrorIs(t, json.Unmarshal([]byte(`{"Rate": "2"}`), &config), ticker.ErrInvalid)
	assert.Equal(t, ticker.Per(2, time.Hour), config.Rate)

	_, err = json.Marshal(ticker.Rate{})
	assert.ErrorIs(t, err, ticker.ErrInvalid)
}

func requireRoundTrip(t *testing.T, r ticker.Rate) {
	again, err := ticker.ParseRate(r.String())
	require.NoError(t, err)
	require.Equal(t, r, again)
	require.Positive(t, r.PerSecond())
}

func FuzzParseRate(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ticker.ParseRate(text)
		if err != nil {
			require.ErrorIs(t, err, ticker.ErrInvalid)
			return
		}
		requireRoundTrip(t, r)
		if spaced := " " + strings.ReplaceAll(strings.ToUpper(text), " ", "\t ") + "\r\n"; len(spaced) <= 256 {
			again, err := ticker.ParseRate(spaced)
			require.NoError(t, err)
			require.Equal(t, r, again)
		}
	})
}

func FuzzRateString(f *testing.F) {
	f.Add(math.MaxInt, int64(1))
	f.Add(1, int64(math.MaxInt64))
	f.Add(math.MaxInt, int64(math.MaxInt64-1))
	f.Fuzz(func(t *testing.T, n int, d int64) {
		r := ticker.Per(n, time.Duration(d))
		if n > 0 && d > 0 {
			requireRoundTrip(t, r)
		} else {
			_, err := ticker.ParseRate(r.String())
			require.Error(t, err)
		}
	})
}
