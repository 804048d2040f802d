package starter

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"stagger.dev/stagger/config/plan"
)

// manifestReader reads the paths in one plan's manifests.
type manifestReader struct {
	// base is the folder that relative paths start from.
	base string
	// read has the files that were read, and passed those in subfolders that were not.
	read   []string
	passed []passedFile
}

// passedFile is a file of manifests below a folder that the plan names.
type passedFile struct{ name, folder string }

// files reads a file, or the YAML and JSON files of a folder, by name. FOLDER/** takes those of its subfolders too, and
// FOLDER/* leaves them out on purpose.
func (r *manifestReader) files(written string) ([]plan.File, error) {
	path, depth := filepath.Split(written)
	if depth != "*" && depth != "**" {
		path, depth = written, ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.base, path)
	}
	path = filepath.Clean(path)
	names, err := manifestsAt(path, depth != "*")
	if err != nil {
		return nil, err
	}
	var files []plan.File
	for _, name := range names {
		inSubfolder := name != path && filepath.Dir(name) != path
		if inSubfolder && depth == "" {
			r.passed = append(r.passed, passedFile{name: name, folder: strings.TrimRight(written, "/")})
			continue
		}
		text, err := readFile(name)
		if err != nil {
			return nil, err
		}
		r.read = append(r.read, name)
		files = append(files, plan.File{Name: name, Text: text})
	}
	if len(files) == 0 && len(names) > 0 {
		return nil, r.passed[len(r.passed)-1].refusal()
	}
	return files, nil
}

// refuseUnread returns an error if a folder has manifests in a subfolder that no entry of the plan has read.
func (r *manifestReader) refuseUnread() error {
	for _, file := range r.passed {
		if !slices.Contains(r.read, file.name) {
			return file.refusal()
		}
	}
	return nil
}

func (f passedFile) refusal() error {
	return fmt.Errorf("%s is in a subfolder of the manifests; write %q to read subfolders too, or %q to leave them out",
		f.name, f.folder+"/**", f.folder+"/*")
}

// manifestsAt names a file, or the manifests in a folder. It follows links, and passes over hidden folders such as .git.
func manifestsAt(path string, subfolders bool) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		switch target, err := os.Stat(name); {
		case err != nil || !target.IsDir():
			if isManifest(entry.Name()) {
				names = append(names, name)
			}
		case subfolders && !strings.HasPrefix(entry.Name(), ".") && !leadsBack(target, path):
			below, err := manifestsAt(name, true)
			if err != nil {
				return nil, err
			}
			names = append(names, below...)
		}
	}
	return names, nil
}

// leadsBack reports whether a folder is one of those on a path, as the target of a link may be.
func leadsBack(folder os.FileInfo, path string) bool {
	if info, err := os.Stat(path); err == nil && os.SameFile(folder, info) {
		return true
	}
	parent := filepath.Dir(path)
	return parent != path && leadsBack(folder, parent)
}

// isManifest reports whether a file's name is that of YAML or JSON. It passes over the files that macOS and Emacs put beside
// a file, with the same extension.
func isManifest(name string) bool {
	companion := strings.HasPrefix(name, "._") || strings.HasPrefix(name, ".#")
	return !companion && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}
