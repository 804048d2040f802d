// Package frozen protects what a release has recorded. A set is a folder under a package's testdata. Each but Unreleased
// stands for data that users have, so it is written once and never changed.
package frozen

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Unreleased is the one set that may be recorded again, or be absent.
const Unreleased = "unreleased"

// Digests has the digest of each release's set, by the name of its folder.
type Digests map[string]string

// Create makes the folder of a set that is about to be recorded, and returns its path. It refuses a release that has
// been recorded, also if its files have been deleted since.
func (d Digests) Create(testdata, set string) (string, error) {
	if !filepath.IsLocal(set) || filepath.Base(set) != set || set == "." {
		return "", fmt.Errorf("%q is not the name of a set", set)
	}
	dir := filepath.Join(testdata, set)
	_, listed := d[set]
	files, _ := os.ReadDir(dir)
	if recorded := listed || len(files) > 0; recorded && set != Unreleased {
		return "", fmt.Errorf("%s is a release's set, which is never recorded again: see docs/changing-workflows.md", dir)
	}
	return dir, os.MkdirAll(dir, 0o755)
}

// Verify reports each release's set that has changed, is missing, or has no digest yet.
func (d Digests) Verify(testdata string) error {
	entries, err := os.ReadDir(testdata)
	if err != nil {
		return err
	}
	var problems []error
	for _, entry := range entries {
		if _, listed := d[entry.Name()]; entry.IsDir() && !listed && entry.Name() != Unreleased {
			found, err := digest(filepath.Join(testdata, entry.Name()))
			problems = append(problems, err, fmt.Errorf("a new set has no digest yet: add %q: %q", entry.Name(), found))
		}
	}
	for _, set := range slices.Sorted(maps.Keys(d)) {
		dir := filepath.Join(testdata, set)
		if found, err := digest(dir); err != nil || found != d[set] {
			problems = append(problems, err, fmt.Errorf("%s is no longer what the release recorded: restore it from git", dir))
		}
	}
	return errors.Join(problems...)
}

// digest covers the names and the contents of a folder's files.
func digest(dir string) (string, error) {
	sum, files := sha256.New(), os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		fmt.Fprintf(sum, "%x  %s\n", sha256.Sum256(content), name)
		return err
	})
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}
