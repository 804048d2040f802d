package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"stagger.dev/stagger/config/strict"
)

// Manifest is a Kubernetes object, or the path of a file or a folder that the command line inlines.
type Manifest struct {
	// Object is all that a decoded plan holds: one object, never a List.
	Object Document
	Path   string
}

// MarshalJSON writes the object, or the path as a string.
func (m Manifest) MarshalJSON() ([]byte, error) {
	if m.Object != nil {
		return m.Object, nil
	}
	return json.Marshal(m.Path)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (m *Manifest) UnmarshalJSON(data []byte) error {
	*m = Manifest{}
	if bytes.HasPrefix(data, []byte("{")) {
		m.Object = slices.Clone(data)
	} else if json.Unmarshal(data, &m.Path) != nil || m.Path == "" {
		return errors.New("must be a Kubernetes object, or the path of a file or a folder")
	}
	return nil
}

// File is the text of a file of manifests, with the name by which problems refer to it.
type File struct {
	Name string
	Text []byte
}

// ReadFiles returns the file at a path in a plan or, for a folder, its YAML and JSON files in order.
type ReadFiles func(path string) ([]File, error)

// inlineManifests validates all manifests, and replaces paths and Lists by the objects in them.
func (p *Plan) inlineManifests(root strict.Field, read ReadFiles) {
	for i, tier := range p.Tiers {
		if tier.Workloads == nil {
			continue
		}
		at := root.Key("tiers").Index(i).Key("workloads").Key("manifests")
		set := manifestSet{seen: map[string]bool{}}
		for j, manifest := range tier.Workloads.Manifests {
			switch {
			case manifest.Object != nil:
				set.add(at.Index(j), manifest.Object)
			case read == nil:
				at.Index(j).Refuse("is a path, which a worker can't read; start the plan with `stagger run`, which inlines it, or put the objects here")
			case manifest.Path != "":
				set.addPath(at.Index(j), manifest.Path, read)
			}
		}
		tier.Workloads.Manifests = set.objects
	}
}

// manifestSet gathers the objects of one tier.
type manifestSet struct {
	objects []Manifest
	// seen has the group, kind, namespace and name of each of them.
	seen map[string]bool
	// offered also counts the objects that were refused.
	offered int
}

// addPath adds the objects of a file or a folder. Their problems are reported at the path in the plan.
func (s *manifestSet) addPath(at strict.Field, path string, read ReadFiles) {
	files, err := read(path)
	if err != nil {
		at.Refuse("%v", err)
		return
	}
	for _, file := range files {
		if hint := file.renderingHint(); hint != "" {
			at.Refuse("%s %s", file.Name, hint)
			return
		}
	}
	offeredBefore := s.offered
	refused := false
	for _, file := range files {
		for _, problem := range s.addFile(file.Text) {
			at.Refuse("%s: %s", file.Name, problem)
			refused = true
		}
	}
	if !refused && s.offered == offeredBefore {
		at.Refuse("%s holds no Kubernetes objects", strict.Quote(path))
	}
}

// renderingHint says what to do about a file that is the input of Kustomize or Helm, or gives "".
func (f File) renderingHint() string {
	switch strings.ToLower(filepath.Base(f.Name)) {
	case "kustomization.yaml", "kustomization.yml":
		// Flux has a resource of that name, which is an object like any other.
		if !bytes.Contains(f.Text, []byte("kustomize.toolkit.fluxcd.io/v")) {
			return "is for Kustomize, which Stagger doesn't run; write the output of `kubectl kustomize` to a file, and list that"
		}
	case "chart.yaml":
		if !bytes.Contains(f.Text, []byte("kind")) {
			return "is a Helm chart, which Stagger doesn't render; write the output of `helm template --no-hooks` to a file, and list that"
		}
	}
	return ""
}

// addFile adds the objects of one file, and returns their problems, with the lines of that file.
func (s *manifestSet) addFile(text []byte) (problems Problems) {
	documents, err := strict.ParseAll(text)
	if errors.As(err, &problems) {
		return problems
	}
	for _, document := range documents {
		if object, ok := document.JSON(); ok {
			s.add(document, object)
		}
		problems = append(problems, document.Problems()...)
	}
	return problems
}

func (s *manifestSet) add(at strict.Field, text Document) {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&object) != nil {
		at.Refuse("must be a Kubernetes object")
		return
	}
	s.addObject(at, object)
}

// addObject adds an object, or the items of a List. A SecretList is refused whole, since its items need not name their kind.
func (s *manifestSet) addObject(at strict.Field, object map[string]any) {
	apiVersion, kind := textAt(object, "apiVersion"), textAt(object, "kind")
	items, hasItems := object["items"].([]any)
	if hasItems && strings.HasSuffix(kind, "List") && kind != "SecretList" {
		if len(items) == 0 {
			at.Refuse("is a List with no items")
		}
		for i, item := range items {
			fields, _ := item.(map[string]any)
			s.addObject(at.Key("items").Index(i), fields)
		}
		return
	}
	s.offered++
	metadata, _ := object["metadata"].(map[string]any)
	group, _, _ := strings.Cut(apiVersion, "/")
	name := textAt(metadata, "name")
	identity := fmt.Sprint([]string{group, kind, textAt(metadata, "namespace"), name})
	// What was decoded from JSON encodes again.
	text, _ := strict.Marshal(object)
	manifest := Manifest{Object: text}
	switch {
	case isSecret(object) || wrapsSecret(object):
		at.Refuse("a Secret can't be in a plan, since plans are stored in the workflow's history; create it some other way")
	case apiVersion == "", kind == "", name+textAt(metadata, "generateName") == "":
		at.Refuse("a Kubernetes object needs apiVersion, kind and metadata.name")
	case name == "", manifest.IsHook():
		// Neither is applied under the name that it has here, so neither can clash.
		s.objects = append(s.objects, manifest)
	case s.seen[identity]:
		at.Refuse("%s %s is in the tier's manifests twice", kind, name)
	default:
		s.seen[identity] = true
		s.objects = append(s.objects, manifest)
	}
}

// textAt returns a field of an object, or "" if that is missing or is not text.
func textAt(object map[string]any, key string) string {
	text, _ := object[key].(string)
	return text
}
