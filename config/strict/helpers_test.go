package strict_test

import (
	"encoding/json"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/strict"
)

type colour string

func (colour) Values() []string { return []string{"Red", "Green"} }

type owned struct {
	Owner string `key:"owner,omitempty"`
}

// sample has a field of every sort that Decode knows.
type sample struct {
	owned
	Name     string            `key:"name,omitempty"`
	Count    int8              `key:"count,omitempty"`
	Ratio    float64           `key:"ratio,omitempty"`
	Enabled  bool              `key:"enabled,omitempty"`
	Colour   colour            `key:"colour,omitempty"`
	Address  netip.Addr        `key:"address,omitzero"`
	Raw      json.RawMessage   `key:"raw,omitempty"`
	Labels   map[string]string `key:"labels,omitempty"`
	Ports    []port            `key:"ports,omitempty"`
	Main     *port             `key:"main,omitempty"`
	Hidden   string            `key:"-"`
	Untagged string
}

type port struct {
	Number int    `key:"number"`
	Note   string `key:"note,omitempty"`
}

func parse(t *testing.T, text string) strict.Field {
	t.Helper()
	root, err := strict.Parse([]byte(text))
	require.NoError(t, err)
	return root
}

func decode(t *testing.T, text string) (value sample, root strict.Field) {
	t.Helper()
	root = parse(t, text)
	strict.Decode(root, &value, strict.Options{Tag: "key", Require: true})
	return value, root
}
