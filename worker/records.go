package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"stagger.dev/stagger/activities"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/workflows"
)

// This file reads the clusters' rollback records without Temporal.

// RequireRecord fails unless one of the clusters at which a rollback would begin has a record that describes a rollout of a name.
func RequireRecord(ctx context.Context, settings config.Settings, name string, request rollout.UndoRequest) error {
	acts, _ := wire(settings, nil)
	defer acts.Fleet.Close()
	located, err := acts.Locate(request)
	failures := []error{err}
	var searched []string
	for _, cluster := range located.First {
		record := readRecord(ctx, acts, name, cluster)
		if record.Account != nil {
			return nil
		}
		if record.Unread != "" {
			failures = append(failures, errors.New(record.Unread))
		}
		searched = append(searched, cluster.Name)
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("no rollout named %s is known here, and its rollback record can't be looked for: %w", name, err)
	}
	return errors.New(rollout.NoRecord(name, searched))
}

// PreviewUndo says what a rollback from the records would do. Like that, it follows the records to the clusters that they name.
func PreviewUndo(ctx context.Context, settings config.Settings, name string, request rollout.UndoRequest) (rollout.UndoPreview, error) {
	acts, _ := wire(settings, nil)
	defer acts.Fleet.Close()
	located, err := acts.Locate(request)
	if err != nil {
		return rollout.UndoPreview{}, fmt.Errorf("no rollout named %s is known here, and its rollback record can't be looked for: %w", name, err)
	}
	var records []workflows.ClusterRecord
	for next := located.First; len(next) > 0; {
		for _, cluster := range next {
			records = append(records, readRecord(ctx, acts, name, cluster))
		}
		missing := workflows.UnreadClusters(records)
		next = slices.DeleteFunc(slices.Clone(located.Others), func(cluster rollout.Cluster) bool {
			isRead := slices.ContainsFunc(records, func(r workflows.ClusterRecord) bool { return r.Cluster.Name == cluster.Name })
			return isRead || !slices.Contains(missing, cluster.Name)
		})
	}
	return workflows.PreviewUndoFromRecords(name, request, records)
}

func readRecord(ctx context.Context, acts *activities.Activities, name string, cluster rollout.Cluster) workflows.ClusterRecord {
	asked := rollout.ClusterRequest{Owner: rollout.Owner{Name: name}, Cluster: cluster}
	recalled, err := acts.ReadRecord(ctx, rollout.RecallRequest{ClusterRequest: asked})
	if err != nil {
		recalled = rollout.Recalled{Unread: err.Error()}
	}
	cluster.Identity = recalled.Identity
	return workflows.ClusterRecord{Cluster: cluster, Recalled: recalled}
}
