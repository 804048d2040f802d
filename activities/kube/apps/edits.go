package apps

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Edit words a tier's images, restart or patch for one workload. It has no Patch if the template is already as images
// or restart would have it. changes.DryRun renders an edit without making it.
func (w *Workload) Edit(spec *plan.Workloads, began time.Time) changes.Edit {
	edit := changes.Edit{Patch: spec.Patch, OverrideGitOps: spec.OverrideGitOps}
	if spec.Restart && w.Template.Annotations[kube.RestartAnnotation] != restartStamp(began) {
		edit.Patch = RestartPatch(began)
	}
	if len(spec.Images) > 0 {
		edit.Patch = w.ImagesPatch(spec.Images)
	}
	return edit
}

// RestartPatch returns the patch that restarts a workload for a plan that began at a time.
func RestartPatch(began time.Time) plan.Document {
	return nest(map[string]string{kube.RestartAnnotation: restartStamp(began)}, "spec", "template", "metadata", "annotations")
}

func restartStamp(began time.Time) string { return began.UTC().Format(time.RFC3339Nano) }

// ImagesPatch returns the patch that gives containers and init containers their images, or nil if they have them. A name
// that the workload has no container of is passed over. Admission may rewrite an image, so only a dry run tells whether
// the patch changes anything.
func (w *Workload) ImagesPatch(images plan.Images) plan.Document {
	var differing struct {
		Containers     []containerImage `json:"containers,omitempty"`
		InitContainers []containerImage `json:"initContainers,omitempty"`
	}
	differing.Containers = lacking(w.Template.Spec.Containers, images)
	differing.InitContainers = lacking(w.Template.Spec.InitContainers, images)
	if len(differing.Containers)+len(differing.InitContainers) == 0 {
		return nil
	}
	return nest(differing, "spec", "template", "spec")
}

// Unsynced names a container that lacks its expected image, as the API server would store that, or returns "".
func (w *Workload) Unsynced(ctx context.Context, ledger changes.Ledger, expected plan.Images) (string, error) {
	have := w.Images()
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		if image, found := have[name]; !found || changes.Pins(image, expected[name]) {
			continue
		}
		if met, err := ledger.Meets(ctx, w.Target, w.Object, w.ImagesPatch(plan.Images{name: expected[name]})); !met || err != nil {
			return name, err
		}
	}
	return "", nil
}

type containerImage struct {
	Name  string `json:"name"`
	Image string `json:"image"`
}

// lacking returns the images that containers should have and do not.
func lacking(containers []corev1.Container, images plan.Images) (lacked []containerImage) {
	for i := range containers {
		if image, named := images[containers[i].Name]; named && image != containers[i].Image {
			lacked = append(lacked, containerImage{containers[i].Name, image})
		}
	}
	return lacked
}

// Images returns the image of each container and init container.
func (w *Workload) Images() plan.Images {
	images := plan.Images{}
	for _, container := range slices.Concat(w.Template.Spec.InitContainers, w.Template.Spec.Containers) {
		images[container.Name] = container.Image
	}
	return images
}

// StrategyField is the field of a kind's spec that holds its strategy.
func StrategyField(kind string) string {
	if kind == Deployment {
		return "strategy"
	}
	return "updateStrategy"
}

// StrategyPatch switches the workload to Recreate or OnDelete. It clears rollingUpdate in the same request, since the
// API server refuses the two together and defaults the one back in if it is cleared alone.
func (w *Workload) StrategyPatch(strategy string) plan.Document {
	return nest(map[string]*string{"type": &strategy, "rollingUpdate": nil}, "spec", StrategyField(w.Target.Kind))
}

// nest returns a patch that has a value at a path of plain field names.
func nest[T any](value T, path ...string) plan.Document {
	opening := `{"` + strings.Join(path, `":{"`) + `":`
	return slices.Concat([]byte(opening), rollout.Pack(value), bytes.Repeat([]byte("}"), len(path)))
}
