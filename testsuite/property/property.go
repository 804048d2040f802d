// Package property runs property tests from a fixed seed, so that every run draws the same cases. Begin with [Check].
package property

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Check tests a property on drawn cases. RAPID_SEED picks other cases, and RAPID_CHECKS more of them.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	// With its default of 0, rapid picks a seed at random.
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
	rapid.Check(t, holds)
}
