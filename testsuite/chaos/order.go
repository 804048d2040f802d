package chaos

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func templateImage(object metav1.Object) string {
	switch w := object.(type) {
	case *appsv1.StatefulSet:
		return w.Spec.Template.Spec.Containers[0].Image
	case *appsv1.DaemonSet:
		return w.Spec.Template.Spec.Containers[0].Image
	case *appsv1.Deployment:
		return w.Spec.Template.Spec.Containers[0].Image
	}
	return ""
}

// imageChange returns the image that an event gives a workload's template, or "".
func imageChange(event referee.Event) string {
	if image := templateImage(event.Object); event.Previous != nil && image != templateImage(event.Previous) {
		return image
	}
	return ""
}

// tiersInOrder holds if a template changed only after every workload of the earlier tiers had been complete, and was
// restored only after every workload of the later tiers had been so again. A pod may die once its tier is complete.
func tiersInOrder(tiers []tier, harm harm) referee.Rule {
	return referee.Rule{Name: "tiers in order", Judge: func(timeline referee.Timeline) (string, error) {
		changed := changedWorkloads{images: map[string]string{}, unfinished: map[string]tier{}}
		for event, state := range timeline.Replay() {
			if image, name := imageChange(event), event.Object.GetName(); image != "" {
				at := slices.IndexFunc(tiers, func(t tier) bool { return slices.Contains(t.workloads(), name) })
				if other := changed.overtaken(tiers, at, image == oldImage); other != "" {
					return "", fmt.Errorf("at %d, %s was given %s before %s was complete", event.Moment, name, image, other)
				}
				changed.images[name], changed.unfinished[name] = image, tiers[at]
			}
			maps.DeleteFunc(changed.unfinished, func(name string, t tier) bool {
				return t.lag(state, "name="+name, changed.images[name], harm) == nil
			})
		}
		return fmt.Sprint(len(changed.images), " workloads changed"), nil
	}}
}

// changedWorkloads has the latest image of each workload whose template has changed, and those of them whose pods have not
// all followed yet.
type changedWorkloads struct {
	images     map[string]string
	unfinished map[string]tier
}

// overtaken names a workload that should have been complete before the tier at an index changed, or returns "". Those are
// the earlier tiers', or in a rollback the later ones'.
func (c changedWorkloads) overtaken(tiers []tier, at int, undo bool) string {
	ahead := tiers[:at]
	if undo {
		ahead = tiers[at+1:]
	}
	for _, t := range ahead {
		for _, name := range t.workloads() {
			_, open := c.unfinished[name]
			hasOldImage := c.images[name] == "" || c.images[name] == oldImage
			if open || hasOldImage != undo {
				return name
			}
		}
	}
	return ""
}

// lag says why the selected pods of a tier are not all Ready with an image.
func (t tier) lag(state *referee.State, selector, image string, harm harm) error {
	// A DaemonSet is complete without a node that is down.
	excused := func(zone string) bool { return t.shape == daemonSet && zone != "" && zone == harm.lostZone }
	for _, o := range state.Down(selector) {
		isNewReplica := o.Pod == "" && harm.grown[t.name] != 0
		if !excused(o.Zone) && !isNewReplica {
			return fmt.Errorf("%v is down", o)
		}
	}
	for _, pod := range state.Pods(selector) {
		if !sandbox.Runs(image)(pod) && !sandbox.IsTerminating(pod) && !excused(state.Zone(pod)) {
			return fmt.Errorf("%s does not run %s", pod.Name, image)
		}
	}
	return nil
}

func endsOn(t tier, image string, harm harm) referee.Rule {
	return referee.Rule{Name: t.name + " ends on " + image, Judge: func(timeline referee.Timeline) (string, error) {
		last := timeline.Last()
		return fmt.Sprint(len(last.Pods(t.selector())), " pods"), t.lag(last, t.selector(), image, harm)
	}}
}

// nothingTwice holds if Stagger removed only pods that differed from their template, and gave no template an image twice.
func nothingTwice(removed removals) referee.Rule {
	return referee.Rule{Name: "nothing is disrupted twice", Judge: func(timeline referee.Timeline) (string, error) {
		images := map[string][]string{}
		for event := range timeline.Replay() {
			if image, name := imageChange(event), event.Object.GetName(); image != "" {
				if slices.Contains(images[name], image) {
					return "", fmt.Errorf("%s was given %s again", name, image)
				}
				images[name] = append(images[name], image)
			}
			if _, asked := removed.of(event); asked {
				pod := event.Object.(*corev1.Pod)
				given := append([]string{oldImage}, images[pod.Labels["name"]]...)
				if image := given[len(given)-1]; sandbox.Runs(image)(pod) {
					return "", fmt.Errorf("at %d, %s was removed although it had its template's %s", event.Moment, pod.Name, image)
				}
			}
		}
		return fmt.Sprint(len(removed), " removals"), nil
	}}
}

// oneOwner holds if no template got any image but its plan's.
func oneOwner(tiers []tier) referee.Rule {
	return referee.Rule{Name: "one owner", Judge: func(timeline referee.Timeline) (string, error) {
		for _, event := range timeline {
			image := imageChange(event)
			if image != "" && image != oldImage && !slices.ContainsFunc(tiers, func(t tier) bool { return t.image == image }) {
				return "", fmt.Errorf("%s was given %s", event.Object.GetName(), image)
			}
		}
		return "no other rollout changed a template", nil
	}}
}
