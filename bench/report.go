package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// A table is rows of Markdown cells. The first is the header.
type table []string

// row adds a row whose cells format separates with " | ".
func (t *table) row(format string, args ...any) { *t = append(*t, fmt.Sprintf(format, args...)) }

func (t table) String() string {
	var text strings.Builder
	for i, row := range t {
		if fmt.Fprintf(&text, "| %s |\n", row); i == 0 {
			fmt.Fprintf(&text, "|---|%s\n", strings.Repeat("--:|", strings.Count(row, "|")))
		}
	}
	return text.String()
}

// publish puts t between the page's marks for the named section.
func publish(name string, t table) error {
	path := filepath.Join(*docs, "benchmarks.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	opening, closing := "<!-- "+name+" -->\n", "<!-- end -->"
	before, rest, opened := strings.Cut(string(page), opening)
	_, after, closed := strings.Cut(rest, closing)
	if !opened || !closed {
		return fmt.Errorf("%s has no place marked %q", path, opening)
	}
	return os.WriteFile(path, []byte(before+opening+t.String()+closing+after), 0o644)
}

func machine() table {
	cpu := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has one
	if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); m != nil {
		cpu = string(m[1])
	}
	t := table{"processor | cores | system | Go"}
	t.row("%s | %d | %s | %s", cpu, runtime.NumCPU(), runtime.GOOS, runtime.Version())
	return t
}
