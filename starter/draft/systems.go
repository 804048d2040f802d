package draft

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"stagger.dev/stagger/activities/replicated"
	"stagger.dev/stagger/config/system"
)

// missingAnnotations returns a note, with the line that adds the annotation, for each replicated system among some sets. all has
// every set of their namespaces, since a system may span several.
func missingAnnotations(origin Origin, sets, all []*appsv1.StatefulSet) (notes []Note) {
	for _, set := range sets {
		lacking, found := replicated.Suggest(set, all)
		if !found {
			continue
		}
		note := annotationNote(origin, set.Namespace, lacking)
		switch told := slices.IndexFunc(notes, func(n Note) bool { return n.Command == note.Command }); {
		case told < 0:
			notes = append(notes, note)
		case lacking.Sure:
			// One set that surely runs the system is enough for a refusal.
			notes[told] = note
		}
	}
	return notes
}

func annotationNote(origin Origin, namespace string, lacking replicated.Suggestion) Note {
	sets := strings.Join(lacking.Sets, " and ")
	note := notef("Check first: the pods of %s may run %s. If so, this line has Stagger mind its leader and its quorum, and restarts nothing:",
		sets, lacking.Kind)
	if lacking.Sure {
		note = notef("Do first: the pods of %s run %s, and Stagger refuses to stop them until it is told so. If they need a password or TLS, "+
			"see docs/replicated.md. If they don't replicate, use the value %s. This line restarts nothing:", sets, lacking.Kind, system.None)
	}
	words := slices.Concat([]string{"-n", namespace, "annotate", "statefulset"}, lacking.Sets, []string{system.Annotation + "=" + lacking.Value})
	note.Command = origin.kubectl(words...)
	return note
}
