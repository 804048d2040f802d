package workflows

import (
	"errors"

	"stagger.dev/stagger/rollout"
)

// ClusterRecord is what the rollback record of one cluster says.
type ClusterRecord struct {
	Cluster rollout.Cluster
	rollout.Recalled
}

// PreviewUndoFromRecords says what a rollback would do that has only the clusters' records to go by.
func PreviewUndoFromRecords(name string, request rollout.UndoRequest, records []ClusterRecord) (rollout.UndoPreview, error) {
	found := recollectionsOf(records)
	if objection := objectionToUndo(name, found, request); objection != "" {
		return rollout.UndoPreview{}, errors.New(objection)
	}
	account := newestAccount(found, anyAccount)
	undo := checkpoint{Owner: account.Owner, planRun: planToUndo(name, account, found)}
	preview := previewOf(&undo, rollbackGoal{ToStep: beforeAll, Command: request.Control.Command}, undo.Clusters)
	preview.Notes = append(preview.Notes, "This goes by the clusters' records, which name the changed tiers but not their values.")
	if who := account.Owner.Runner.WithReason(); who != "" {
		preview.Notes = append(preview.Notes, "The rollout was started by "+who+".")
	}
	if missing := unsearched(account, found); len(missing) > 0 {
		preview.Notes = append(preview.Notes, "Not looked at, and left as they are: "+rollout.Enumerate(missing, 10)+".")
	}
	return preview, nil
}

// UnreadClusters names the clusters of the newest rollout in some records whose own records are not among them.
func UnreadClusters(records []ClusterRecord) []string {
	found := recollectionsOf(records)
	return unsearched(newestAccount(found, anyAccount), found)
}

func recollectionsOf(records []ClusterRecord) (found []recollection) {
	for _, record := range records {
		found = append(found, recollection{cluster: &clusterRun{Cluster: record.Cluster, Step: beforeAll}, Recalled: record.Recalled})
	}
	return found
}
