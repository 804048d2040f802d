package plan_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
)

var (
	planStart = regexp.MustCompile(`apiVersion"?: *"?stagger/`)
	codeBlock = regexp.MustCompile("(?ms)^ *```(?:yaml|json)\n(.*?)^ *```")
)

func TestEveryPlanInTheExamplesAndTheDocsIsValid(t *testing.T) {
	checkout, found := os.DirFS("../.."), 0
	require.NoError(t, fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(name, "/")
		published := top == "examples" || top == "docs" || top == "README.md"
		switch {
		case err != nil, name == ".", published && entry.IsDir(), !published && !entry.IsDir():
			return err
		case !published:
			return fs.SkipDir
		}
		for _, text := range plansIn(t, checkout, name) {
			found++
			_, err := plan.DecodeWithFiles([]byte(text), filesBeside(checkout, name))
			assert.NoError(t, err, name)
			assert.NoError(t, schemaVerdict(t, text), name)
		}
		return nil
	}))
	assert.Positive(t, found)
}

func plansIn(t *testing.T, checkout fs.FS, name string) (plans []string) {
	text, err := fs.ReadFile(checkout, name)
	require.NoError(t, err)
	switch path.Ext(name) {
	case ".md":
		for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
			if planStart.MatchString(block[1]) {
				plans = append(plans, block[1])
			}
		}
	case ".yaml", ".yml", ".json":
		if planStart.Match(text) {
			plans = append(plans, string(text))
		}
	}
	return plans
}

// filesBeside reads an example's manifests. The paths in a page are the reader's own, and each gets a stand-in.
func filesBeside(checkout fs.FS, name string) plan.ReadFiles {
	return func(manifests string) (files []plan.File, err error) {
		if path.Ext(name) == ".md" {
			return []plan.File{{Name: manifests, Text: []byte(object("ConfigMap", manifests))}}, nil
		}
		err = fs.WalkDir(checkout, path.Join(path.Dir(name), manifests), func(file string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := fs.ReadFile(checkout, file)
			files = append(files, plan.File{Name: file, Text: text})
			return err
		})
		return files, err
	}
}
