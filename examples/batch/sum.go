package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"sync/atomic"

	"github.com/drip/drip/ticker"
)

// A summer reads files within the quota of bytes. No one charge can be more than
// the burst, so the pool pays for a file's first part, and sum for each later one.
type summer struct {
	quota        *ticker.Meter
	burst        int64
	files, bytes atomic.Int64 // begun, and read
}

func (s *summer) firstPart(f file) int { return int(min(f.size, s.burst)) }

func (s *summer) sum(ctx context.Context, f file) (string, error) {
	s.files.Add(1)
	in, err := os.Open(f.path)
	if err != nil {
		return "", err
	}
	defer in.Close()
	hash := sha256.New()
	for left, paid := f.size, s.firstPart(f); ; {
		n, err := io.CopyN(hash, in, s.burst)
		s.bytes.Add(n)
		s.quota.Adjust(int(n) - paid) // in case the file has changed its size
		if errors.Is(err, io.EOF) {
			return hex.EncodeToString(hash.Sum(nil)), nil
		}
		if err != nil {
			return "", err
		}
		left = max(left-n, 0)
		paid = int(min(left, s.burst))
		if err := s.quota.WaitN(ctx, paid); err != nil {
			return "", err
		}
	}
}

// share returns a function that says how much of todo is done, by whichever limit has more left to do.
func (s *summer) share(todo []file) func() float64 {
	var size float64
	for _, f := range todo {
		size += float64(f.size)
	}
	seconds := func(files, bytes float64) float64 {
		return math.Max(files/math.Min(fileRate.PerSecond(), 1e5), bytes/math.Min(byteRate.PerSecond(), 1e9))
	}
	count := float64(len(todo))
	return func() float64 {
		left := seconds(count-float64(s.files.Load()), size-float64(s.bytes.Load()))
		return 1 - left/seconds(max(count, 1), size)
	}
}

var escaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

// line is sha256sum's format, in which a leading backslash marks an escaped name.
func line(sum, path string) string {
	if escaped := escaper.Replace(path); escaped != path {
		return `\` + sum + "  " + escaped
	}
	return sum + "  " + path
}
