package jobjson_test

import (
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/invalid"
	"github.com/drip/drip/internal/jobjson"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// private has only unexported fields, and marshals them itself.
type private struct{ n int }

func (p private) MarshalJSON() ([]byte, error)     { return json.Marshal(p.n) }
func (p *private) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &p.n) }

// stamped has methods of its own, in place of those of the Time in it.
type stamped struct {
	time.Time
	note string
}

func (s stamped) MarshalJSON() ([]byte, error) { return json.Marshal([]any{s.Time, s.note}) }
func (s *stamped) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&s.Time, &s.note})
}

// Object marshals itself as one, so a struct that embeds it can't be judged by its zero value.
type Object struct{ a int }

func (o Object) MarshalJSON() ([]byte, error) { return json.Marshal(map[string]int{"a": o.a}) }
func (o *Object) UnmarshalJSON(data []byte) error {
	var m map[string]int
	err := json.Unmarshal(data, &m)
	o.a = m["a"]
	return err
}

// shouting marshals itself, but leaves the way back to encoding/json.
type shouting string

func (s shouting) MarshalText() ([]byte, error) { return []byte(strings.ToUpper(string(s))), nil }

type (
	base struct{ ID int }
	tree struct {
		Name     string
		Children []*tree
	}
)

func comesBack[T any](t *testing.T, job T) {
	t.Helper()
	c, err := jobjson.New[T]()
	require.NoError(t, err)
	data, err := c.Encode(job)
	require.NoError(t, err)
	back, err := c.Decode(data)
	require.NoError(t, err)
	assert.Equal(t, job, back)
}

func typeRefused[T any](t *testing.T, why string) {
	t.Helper()
	_, err := jobjson.New[T]()
	assert.ErrorIs(t, err, invalid.Err)
	assert.ErrorContains(t, err, why)
}

func encode[T any](t *testing.T, job T) error {
	t.Helper()
	c, err := jobjson.New[T]()
	require.NoError(t, err)
	_, err = c.Encode(job)
	return err
}

func valueRefused[T any](t *testing.T, job T, why string) {
	t.Helper()
	err := encode(t, job)
	assert.ErrorIs(t, err, invalid.Err)
	assert.ErrorContains(t, err, why)
}

var noon = time.Date(2030, 1, 2, 12, 0, 0, 5, time.UTC)

func TestOrdinaryJobsComeBackEqual(t *testing.T) {
	comesBack(t, "<é>\x00\r\n\u2028")
	comesBack(t, int64(math.MaxInt64))
	comesBack(t, []byte{0xff, 0})
	comesBack(t, [2]float32{0.1, math.MaxFloat32})
	comesBack(t, map[int8][]string{-1: {"a"}})
	comesBack(t, (*base)(nil))
	comesBack(t, &tree{"a", []*tree{{Name: "b"}, nil}})
	comesBack(t, struct {
		base
		At    time.Time `json:"at"`
		Every time.Duration
		Query url.Values
		Raw   json.RawMessage
	}{base{1}, noon, time.Hour, url.Values{"q": {"1"}}, json.RawMessage(`{"a":1}`)})
}

func TestATypeThatMarshalsItselfIsAccepted(t *testing.T) {
	comesBack(t, private{7})
	comesBack(t, &private{7})
	comesBack(t, map[string]private{"a": {7}})
	comesBack(t, stamped{noon, "a note"})
	comesBack(t, []stamped{{noon, "a note"}})
	comesBack(t, struct{ time.Time }{noon})
	comesBack(t, struct{ N big.Int }{*big.NewInt(7)})
	comesBack(t, map[netip.Addr]*big.Int{netip.IPv6Loopback(): big.NewInt(7)})
}

func TestWhatComesBackAsGoodAsEqualIsAccepted(t *testing.T) {
	assert.NoError(t, encode(t, time.Now()), "it loses only its monotonic reading")
	assert.NoError(t, encode(t, map[time.Time]int{time.Now(): 1}))
	assert.NoError(t, encode(t, struct {
		List []int          `json:",omitempty"`
		Set  map[string]int `json:",omitempty"`
	}{[]int{}, map[string]int{}}))
	assert.NoError(t, encode(t, &struct {
		Mu     sync.Mutex `json:"-"`
		Cancel func()     `json:"-"`
		Reply  chan any   `json:"-"`
		_      int
	}{Cancel: func() {}, Reply: make(chan any)}))
}

func TestATypeThatJSONWouldChangeIsRefusedWithTheField(t *testing.T) {
	typeRefused[struct{ id int }](t, "job.id is not exported")
	typeRefused[*struct{ In []struct{ id int } }](t, "job.In[].id is not exported")
	typeRefused[struct{ *base }](t, "job.base is not exported")
	typeRefused[struct{ Link url.URL }](t, "job.Link.User.username is not exported")
	typeRefused[any](t, "job is of kind interface")
	typeRefused[map[string]any](t, "job[] is of kind interface")
	typeRefused[struct{ Err error }](t, "job.Err is of kind interface")
	typeRefused[func()](t, "func")
	typeRefused[chan int](t, "chan")
	typeRefused[complex128](t, "complex128")
	typeRefused[map[float64]int](t, "keys")
	typeRefused[map[private]int](t, "keys")
	typeRefused[struct {
		base
		ID string
	}](t, `job.ID is the second field that JSON calls "ID"`)
	typeRefused[struct {
		time.Time
		Name string
	}](t, "job embeds time.Time")
}

func TestAValueThatJSONWouldChangeIsRefusedWithThePlace(t *testing.T) {
	valueRefused(t, "\xff", "UTF-8")
	valueRefused(t, &tree{Children: []*tree{{}, {Name: "\xff"}}}, "job.Children[1].Name")
	valueRefused(t, map[string]int{"\xff": 1}, "job[]")
	valueRefused(t, map[netip.Addr]string{netip.IPv6Loopback(): "\xff"}, "job[]")
	valueRefused(t, shouting("quiet"), "would change")
	valueRefused(t, new(*int), "would change")
	valueRefused(t, math.NaN(), "NaN")
	valueRefused(t, noon.AddDate(10_000, 0, 0), "year")
	valueRefused(t, map[string]big.Int{"its methods need an address": *big.NewInt(7)}, "job")
	valueRefused(t, struct {
		Object
		Name string
	}{Object{1}, "left out"}, "job.Name")

	loop := &tree{}
	loop.Children = []*tree{loop}
	valueRefused(t, loop, "cycle")
}

func TestTheLargestJobIs16MiB(t *testing.T) {
	text := strings.Repeat("x", 16<<20-len(`""`))
	valueRefused(t, text+"x", "at most 16 MiB")
	if !testing.Short() {
		assert.NoError(t, encode(t, text))
	}
}
