package frozen

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// released returns a testdata folder with the set v1, of one file.
func released(t *testing.T) (testdata, file string, digests Digests) {
	testdata = t.TempDir()
	dir, err := Digests{}.Create(testdata, "v1")
	require.NoError(t, err)
	file = filepath.Join(dir, "abort")
	require.NoError(t, os.WriteFile(file, []byte("recorded"), 0o600))
	sum, err := digest(dir)
	require.NoError(t, err)
	return testdata, file, Digests{"v1": sum}
}

func TestAReleaseIsNotRecordedAgain(t *testing.T) {
	testdata, file, digests := released(t)
	_, err := Digests{}.Create(testdata, "v1")
	require.ErrorContains(t, err, "never recorded again", "before its digest is listed")
	_, err = digests.Create(testdata, "unreleased/../v1")
	require.ErrorContains(t, err, "not the name of a set")

	require.NoError(t, os.RemoveAll(filepath.Dir(file)))
	_, err = digests.Create(testdata, "v1")
	assert.ErrorContains(t, err, "never recorded again", "after its files are deleted")
}

func TestTheUnreleasedSetIsRecordedFreely(t *testing.T) {
	testdata, _, digests := released(t)
	for range 2 {
		dir, err := digests.Create(testdata, Unreleased)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "abort"), nil, 0o600))
	}
	assert.NoError(t, digests.Verify(testdata))
}

func TestAnyChangeToAReleaseIsNoticed(t *testing.T) {
	for name, change := range map[string]func(file string) error{
		"an edit":          func(file string) error { return os.WriteFile(file, []byte("again"), 0o600) },
		"a further file":   func(file string) error { return os.WriteFile(file+"2", nil, 0o600) },
		"a new name":       func(file string) error { return os.Rename(file, file+"2") },
		"a deleted file":   os.Remove,
		"a deleted folder": func(file string) error { return os.RemoveAll(filepath.Dir(file)) },
	} {
		testdata, file, digests := released(t)
		require.NoError(t, digests.Verify(testdata))
		require.NoError(t, change(file))
		assert.ErrorContains(t, digests.Verify(testdata), "no longer what the release recorded", name)
	}
}

func TestANewReleaseIsToldItsDigest(t *testing.T) {
	testdata, _, digests := released(t)
	assert.ErrorContains(t, Digests{}.Verify(testdata), digests["v1"])
}
