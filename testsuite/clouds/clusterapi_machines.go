package clouds

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const deploymentLabel = "cluster.x-k8s.io/deployment-name"

// reconcileDeployment makes the set of the deployment's template the newest, and stops the others creating machines.
// The Machines get no UpToDate condition, as on releases before 1.9.
func (c *ClusterAPI) reconcileDeployment(ctx context.Context, d *deployment) error {
	object, err := c.deployments.Get(ctx, d.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	version, _ := strconv.Atoi(field(*object, "spec", "template", "spec", "infrastructureRef", "name"))
	if !d.sets[version] {
		err := c.sets.create(ctx, `{"metadata": {"name": %q, "labels": {%q: %q}}, "spec": {"template": %s}}`,
			d.set(version), deploymentLabel, d.name, d.template(version))
		if err != nil {
			return err
		}
		d.sets[version] = true
	}
	if d.creating != version {
		d.creating = version
		d.revisions++
	}
	revision := fmt.Sprintf(`{"metadata": {"annotations": {"machinedeployment.clusters.x-k8s.io/revision": "%d"}}}`, d.revisions)
	errs := []error{c.sets.patch(ctx, d.set(version), "%s", revision)}
	for other := range d.sets {
		errs = append(errs, c.sets.patch(ctx, d.set(other),
			`{"metadata": {"annotations": {"cluster.x-k8s.io/disable-machine-create": "%t"}}}`, other != version))
	}
	if err := errors.Join(append(errs, c.deployments.patch(ctx, d.name, "%s", revision))...); err != nil {
		return err
	}
	return c.deployments.setStatus(ctx, d.name, `{"observedGeneration": %d}`, object.GetGeneration())
}

// reconcileMachines creates a replacement only once its predecessor is gone, as the real controllers do.
func (c *ClusterAPI) reconcileMachines(ctx context.Context, d *deployment, machines []unstructured.Unstructured) error {
	var errs []error
	count := 0
	for _, machine := range machines {
		if machine.GetLabels()[deploymentLabel] != d.name {
			continue
		}
		count++
		switch name := machine.GetName(); {
		case machine.GetDeletionTimestamp() != nil:
			errs = append(errs, c.finalize(ctx, c.machines, name))
		case field(machine, "status", "nodeRef", "name") != "", time.Since(c.born[name]) < c.Boot:
		case c.broken != "":
			errs = append(errs, c.machines.setStatus(ctx, name, `{"phase": "Provisioning", "conditions": [
				{"type": "InfrastructureReady", "status": "False", "reason": "NotReady", "message": %q}]}`, c.broken))
		default:
			errs = append(errs, c.join(ctx, d, name, machine.GetLabels()[VersionLabel]))
		}
	}
	if count < len(d.Zones) {
		_, err := c.createMachine(ctx, d)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (c *ClusterAPI) createMachine(ctx context.Context, d *deployment) (string, error) {
	name := d.name + "-" + suffix()
	c.born[name] = time.Now()
	return name, c.machines.create(ctx, `{"metadata": {"name": %q, "finalizers": ["machine.cluster.x-k8s.io"],
		"labels": {%q: %q, "cluster.x-k8s.io/set-name": %q, %q: "%d"}}, "spec": {"failureDomain": %q}}`,
		name, deploymentLabel, d.name, d.set(d.creating), VersionLabel, d.creating, d.Zones[0])
}

func (c *ClusterAPI) join(ctx context.Context, d *deployment, name, version string) error {
	if err := c.machines.patch(ctx, name, `{"spec": {"providerID": "sandbox://%s"}}`, name); err != nil {
		return err
	}
	if err := c.Cluster.AddNode(ctx, c.node(name, d.Name, d.Zones[0], version, nil)); err != nil {
		return err
	}
	return c.machines.setStatus(ctx, name, `{"phase": "Running", "nodeRef": {"name": %q}, "conditions": null}`, name)
}
