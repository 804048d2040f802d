package embedded

import (
	"net/http"
	"net/url"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
)

// openRollout serves the link that commands print. It leads to the progress of a rollout, or to the result of one that has closed.
// Those pages are a run's, and a long rollout has several runs, so the link can't name one itself.
func openRollout(temporal client.Client) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		page := "/namespaces/" + namespace + "/workflows/" + url.PathEscape(name)
		// If the rollout can't be found, the web UI says why.
		if description, err := temporal.DescribeWorkflowExecution(r.Context(), name, ""); err == nil {
			info := description.GetWorkflowExecutionInfo()
			if info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
				page += "/" + info.GetExecution().GetRunId() + "/user-metadata"
			}
		}
		http.Redirect(w, r, page, http.StatusFound)
	}
}
