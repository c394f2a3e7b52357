package jobjson_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/jobjson"
)

func TestAJobSurvivesAChangeOfItsTypeUnlessAFieldMayHaveBeenRenamed(t *testing.T) {
	type Line struct{ Cents int }
	type invoice struct {
		*Line
		To     string `json:"recipient,omitempty"`
		Lines  []*Line
		ByName map[string]Line
		Own    private
		Cache  string `json:"-"`
	}
	codec, err := jobjson.New[invoice]()
	require.NoError(t, err)
	const rest = `"Cents":1,"Lines":null,"ByName":null,"Own":7}`

	for change, stored := range map[string]string{
		"a field was added":           `{"recipient":"ann"}`,
		"a field was removed":         `{"recipient":"ann","Fax":"1",` + rest,
		"its letter case has changed": `{"RECIPIENT":"ann","Fax":"1",` + rest,
		"what was removed was empty":  `{"recipient":"ann","Fax":"","Copies":0,"Cc":null}`,
		"what was added is no string": `{"recipient":"ann","Fax":"1"}`,
		"they are in different parts": `{"recipient":"ann","Lines":[{"Cents":1,"Tax":2}]}`,
	} {
		job, err := codec.Decode([]byte(stored))
		require.NoError(t, err, change)
		assert.Equal(t, "ann", job.To, change)
	}
	for stored, names := range map[string]string{
		`{"To":"ann",` + rest: `"To", and its type now has "recipient"`,
		`{"recipient":"ann","Lines":[{"Cents":1},{"Price":2}]}`: `"Price", and its type now has "Cents"`,
		`{"recipient":"ann","ByName":{"tea":{"Price":2}}}`:      `"Price", and its type now has "Cents"`,
		`{"recipient":"ann"} and more`:                          "after top-level value",
	} {
		_, err := codec.Decode([]byte(stored))
		assert.ErrorContains(t, err, names, stored)
	}
}
