package starter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
)

// This file has what the commands do about --context. The worker may be another process with another kubeconfig, so a
// plan carries the cluster to it. A command on a rollout that exists is refused unless that rolls the context's cluster.

// checkContext runs before every command. It refuses a context that is unknown, or that another flag would overrule.
func checkContext(cmd *cobra.Command, _ []string) error {
	if !cmd.Flags().Changed("context") {
		return nil
	}
	for _, other := range []string{"cluster", "all-clusters"} {
		if cmd.Flags().Changed(other) {
			return usageError(cmd, fmt.Errorf("--context and --%s both pick clusters; give only one", other))
		}
	}
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return err
	}
	fleet := kube.NewFleet(settings)
	defer fleet.Close()
	_, err = fleet.Default()
	return err
}

// contextCluster returns the cluster of --context, with its identity. If it can't be reached, it has only its name.
func contextCluster(ctx context.Context, settings config.Settings) (rollout.Cluster, error) {
	const patience = 10 * time.Second
	fleet := kube.NewFleet(settings)
	defer fleet.Close()
	name, err := fleet.Default()
	if err != nil {
		return rollout.Cluster{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	picked := rollout.Cluster{Name: name}
	cluster, err := fleet.Connect(ctx, picked)
	if err != nil {
		return picked, fmt.Errorf("--context %s: %w", settings.Context, err)
	}
	picked.Identity = cluster.Identity()
	return picked, nil
}

// withDestination returns a plan that goes to the cluster of --context, if that flag is given.
func withDestination(cmd *cobra.Command, file planFile) (planFile, error) {
	if !cmd.Flags().Changed("context") {
		return file, nil
	}
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return file, err
	}
	logLibrariesTo(slog.New(slog.DiscardHandler))
	if file.Destination, err = destinationOf(cmd.Context(), settings); err != nil {
		return file, err
	}
	text, err := file.Encode()
	file.text = string(text)
	return file, err
}

// requireContext refuses a rollout or an autoroll that has any other cluster than that of --context, if that flag is given.
func (c *connection) requireContext(ctx context.Context, run remote.Run) error {
	if c.settings.Context == "" {
		return nil
	}
	clusters, err := c.clustersOf(ctx, run)
	endedNowhere := !run.Open && len(clusters) == 0 && !run.Changed
	if err != nil || endedNowhere {
		return err
	}
	// A cluster that is down is compared by its name, so that its rollout can still be paused or aborted.
	picked, err := contextCluster(ctx, c.settings)
	if picked.Name == "" {
		return err
	}
	return objectionToContext(run.Name, clusters, picked)
}

// requireContextOnceKnown is requireContext before a worker is started, so that a refusal leaves a suspended rollout as it is.
// It passes a rollout that has yet to read its plan, which takes that worker.
func (c *connection) requireContextOnceKnown(ctx context.Context, run remote.Run) error {
	if run.PlanDigest == "" {
		return nil
	}
	return c.requireContext(ctx, run)
}

// aimRollback is requireContext for the run that a rollback would undo, which need not be the latest of its name. If there
// is none, the rollback goes by the record in the cluster of --context.
func (c *connection) aimRollback(ctx context.Context, latest remote.Run) error {
	if c.settings.Context == "" || latest.Open {
		return c.requireContext(ctx, latest)
	}
	changed, found, err := c.rollouts.Find(ctx, latest, func(run remote.Run) bool { return run.Changed })
	switch {
	case err != nil:
		return err
	case found:
		err := c.requireContext(ctx, changed)
		if other, ok := errors.AsType[otherClusterError](err); ok {
			// The usual advice, to leave the flag out, would undo the wrong cluster.
			return fmt.Errorf("the latest rollout of %s is in cluster %s, and --context picks %s; to undo an earlier one there, "+
				"give --cluster %[3]s in place of --context", other.rollout, other.cluster, other.picked)
		}
		return err
	}
	c.undo.Destination, err = destinationOf(ctx, c.settings)
	return err
}

// destinationOf returns the cluster of --context, or nil without that flag.
func destinationOf(ctx context.Context, settings config.Settings) (destination *plan.Destination, err error) {
	if settings.Context != "" {
		var picked rollout.Cluster
		picked, err = contextCluster(ctx, settings)
		destination = &plan.Destination{Context: settings.Context, Identity: picked.Identity}
	}
	return destination, err
}

// clustersOf returns the clusters of a rollout, or the only one of an autoroll. It moves nothing.
func (c *connection) clustersOf(ctx context.Context, run remote.Run) (clusters []rollout.Cluster, _ error) {
	_, isAutoroll := remote.Autorolled(run.Name)
	if isAutoroll && !run.Open {
		return nil, nil
	}
	if run.Open {
		if err := c.ensureAnswers(run); err != nil {
			return nil, err
		}
	}
	if isAutoroll {
		status, err := c.rollouts.Autoroll(ctx, run)
		if status.Cluster != nil {
			clusters = append(clusters, *status.Cluster)
		}
		return clusters, err
	}
	status, err := c.rollouts.Status(ctx, run)
	for _, cluster := range status.Clusters {
		clusters = append(clusters, rollout.Cluster{Name: cluster.Name, Identity: cluster.Identity})
	}
	return clusters, err
}

// objectionToContext returns an error unless the picked cluster is the only one of a rollout. A control acts on all of a
// rollout's clusters, so it is not enough to be among them.
func objectionToContext(name string, clusters []rollout.Cluster, picked rollout.Cluster) error {
	const maxNamed = 5
	const advice = "leave --context out to act on it there"
	var names []string
	for _, cluster := range clusters {
		names = append(names, cluster.Name)
	}
	switch {
	case len(clusters) == 0:
		return errors.New(name + " does not show that it has only the cluster of --context; leave that flag out to act on it wherever it is")
	case len(clusters) > 1:
		return fmt.Errorf("%s has the clusters %s, and --context can't narrow it to one; %s", name, rollout.Enumerate(names, maxNamed), advice)
	case sameCluster(clusters[0], picked):
		return nil
	case clusters[0].Name == picked.Name:
		return fmt.Errorf("%s is in another cluster named %s than the one to which --context leads; %s", name, picked.Name, advice)
	}
	return otherClusterError{rollout: name, cluster: clusters[0].Name, picked: picked.Name}
}

// otherClusterError says that a rollout's one cluster is not that of --context.
type otherClusterError struct{ rollout, cluster, picked string }

func (e otherClusterError) Error() string {
	return fmt.Sprintf("%s is in cluster %s, and --context picks %s; leave --context out to act on it there, or use another name "+
		"for a rollout in %[3]s", e.rollout, e.cluster, e.picked)
}

// sameCluster goes by the identities, and by the names only if one of those is not known.
func sameCluster(a, b rollout.Cluster) bool {
	if a.Identity != "" && b.Identity != "" {
		return a.Identity == b.Identity
	}
	return a.Name == b.Name
}

// noticeOtherCluster tells whoever reattaches without --context that the rollout is not in their default cluster.
func (c *connection) noticeOtherCluster(file planFile, status rollout.Status) {
	goesByDefault := c.settings.Context == "" && len(file.Steps) == 0
	if !goesByDefault || len(status.Clusters) != 1 {
		return
	}
	if !c.IsEmbedded() {
		// Which cluster is the workers' default is not known here.
		c.notice("It rolls cluster %s.", status.Clusters[0].Name)
		return
	}
	fleet := kube.NewFleet(c.settings)
	defer fleet.Close()
	if name, err := fleet.Default(); err == nil && name != status.Clusters[0].Name {
		c.notice("It stays in cluster %s, where it began, although the default cluster is now %s.", status.Clusters[0].Name, name)
	}
}
