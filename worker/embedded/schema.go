package embedded

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"go.temporal.io/server/schema"
	"go.temporal.io/server/schema/sqlite"
)

const (
	executionSchema  = "sqlite/v3/temporal/schema.sql"
	visibilitySchema = "sqlite/v3/visibility/schema.sql"
	migrations       = "sqlite/v3/temporal/versioned"
)

// creation returns the scripts that set up an empty database.
func creation() ([]string, error) { return readScripts(executionSchema, visibilitySchema) }

// migration returns Temporal's own scripts from an older schema version to the current one.
func migration(from string) ([]string, error) {
	type versioned struct {
		version []int
		files   []string
	}
	start, err := parseVersion(from)
	if err != nil {
		return nil, err
	}
	manifests, err := fs.Glob(schema.Assets(), migrations+"/*/manifest.json")
	if err != nil {
		return nil, err
	}
	var upgrades []versioned
	for _, name := range manifests {
		version, files, err := readManifest(name)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		if slices.Compare(version, start) > 0 {
			upgrades = append(upgrades, versioned{version, files})
		}
	}
	if len(upgrades) == 0 {
		return nil, fmt.Errorf("no migration leads from schema version %s to %s", from, sqlite.Version)
	}
	slices.SortFunc(upgrades, func(a, b versioned) int { return slices.Compare(a.version, b.version) })
	var files []string
	for _, next := range upgrades {
		files = append(files, next.files...)
	}
	return readScripts(files...)
}

// readManifest returns the schema version that one of Temporal's migrations leads to, and the files of its scripts.
func readManifest(name string) (version []int, files []string, err error) {
	var manifest struct {
		CurrVersion          string
		SchemaUpdateCqlFiles []string
	}
	data, err := fs.ReadFile(schema.Assets(), name)
	if err != nil {
		return nil, nil, err
	}
	if err := json.Unmarshal(data, &manifest); err != nil {
		return nil, nil, err
	}
	for _, file := range manifest.SchemaUpdateCqlFiles {
		files = append(files, path.Join(path.Dir(name), file))
	}
	version, err = parseVersion(manifest.CurrVersion)
	return version, files, err
}

func readScripts(names ...string) ([]string, error) {
	var scripts []string
	for _, name := range names {
		data, err := fs.ReadFile(schema.Assets(), name)
		if err != nil {
			return nil, err
		}
		scripts = append(scripts, string(data))
	}
	return scripts, nil
}

// parseVersion returns the major and the minor number, in a form that slices.Compare can order.
func parseVersion(text string) ([]int, error) {
	var major, minor int
	if _, err := fmt.Sscanf(text, "%d.%d", &major, &minor); err != nil {
		return nil, fmt.Errorf("the schema version %q is not one that this stagger can read", text)
	}
	return []int{major, minor}, nil
}

func compareVersions(a, b string) (int, error) {
	first, err := parseVersion(a)
	if err != nil {
		return 0, err
	}
	second, err := parseVersion(b)
	return slices.Compare(first, second), err
}
