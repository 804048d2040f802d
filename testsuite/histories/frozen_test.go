package histories_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/frozen"
)

// releases gets a line for each release. No line ever changes.
var releases = frozen.Digests{
	"4a7444d": "c9b3fe8e484e6102769ee1b49810116568ccc67c9e1d06fd6bf0ebe68bd2ca82",
}

func TestTheHistoriesOfEachReleaseAreAsItRecordedThem(t *testing.T) {
	require.NoError(t, releases.Verify("testdata"))
}
