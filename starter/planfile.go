package starter

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// planFile is a decoded plan, and the text of it that a worker is given.
type planFile struct {
	plan.Plan
	text string
}

// readPlan reads a plan from a file, or with "-" from standard input. The text stays the user's own, so that the lines
// in a worker's messages are theirs, unless manifests were inlined or JSON can't carry it.
func readPlan(cmd *cobra.Command, path string) (planFile, error) {
	var text []byte
	var err error
	if path == "-" {
		path = "standard input"
		text, err = readBounded(cmd.InOrStdin())
	} else {
		text, err = readFile(path)
	}
	if err != nil {
		return planFile{}, fmt.Errorf("read the plan: %w", err)
	}
	inlined := false
	decoded, err := plan.DecodeWithFiles(text, func(manifests string) ([]plan.File, error) {
		inlined = true
		if !filepath.IsAbs(manifests) {
			manifests = filepath.Join(filepath.Dir(path), manifests)
		}
		return readManifests(manifests)
	})
	if problems, ok := errors.AsType[plan.Problems](err); ok {
		return planFile{}, fmt.Errorf("%s has %s:\n%w", path, rollout.Count(len(problems), "problem"), err)
	}
	mustEncode := inlined || !utf8.Valid(text)
	if err == nil && mustEncode {
		text, err = decoded.Encode()
	}
	return planFile{decoded, string(text)}, err
}

// readBounded reads enough for the decoder to see that a text is too large, and no more.
func readBounded(source io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(source, plan.MaxSize+1))
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readBounded(file)
}

// readManifests reads a file, or the YAML and JSON files directly in a folder, by name.
func readManifests(path string) ([]plan.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	paths := []string{path}
	if info.IsDir() {
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		paths = nil
		for _, entry := range entries {
			if !entry.IsDir() && isManifest(entry.Name()) {
				paths = append(paths, filepath.Join(path, entry.Name()))
			}
		}
	}
	var files []plan.File
	for _, name := range paths {
		text, err := readFile(name)
		if err != nil {
			return nil, err
		}
		files = append(files, plan.File{Name: name, Text: text})
	}
	return files, nil
}

// isManifest reports whether a file's name is that of YAML or JSON. It passes over the files that macOS and Emacs put beside
// a file, with the same extension.
func isManifest(name string) bool {
	companion := strings.HasPrefix(name, "._") || strings.HasPrefix(name, ".#")
	return !companion && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// summary is the line that the web UI shows for the rollout, in Markdown.
func (f planFile) summary() string {
	var tiers []string
	for _, tier := range f.Tiers {
		tiers = append(tiers, rollout.Markdown(tier.Name))
	}
	summary := "Roll " + rollout.Enumerate(tiers, 4)
	if len(f.Steps) > 1 {
		summary += " in " + rollout.Count(len(f.Steps), "step")
	}
	return summary
}

func completePlanFile(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return []string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
}
