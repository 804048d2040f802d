// Package histories holds recorded workflow histories. Its test replays them against today's workflows, which is what
// a new worker does to a rollout that an old one began. See docs/changing-workflows.md.
package histories

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/encoding/protodelim"
)

// Collect returns the history of every run of a workflow since it was last started, and of all their children.
func Collect(ctx context.Context, c client.Client, workflowID string) ([]*history.History, error) {
	latest, err := fetch(ctx, c, workflowID, "")
	if err != nil {
		return nil, err
	}
	return collect(ctx, c, workflowID, Start(latest).GetFirstExecutionRunId())
}

func collect(ctx context.Context, c client.Client, workflowID, runID string) ([]*history.History, error) {
	run, err := fetch(ctx, c, workflowID, runID)
	if err != nil {
		return nil, err
	}
	all := []*history.History{run}
	for _, event := range run.GetEvents() {
		var more []*history.History
		if child := event.GetChildWorkflowExecutionStartedEventAttributes().GetWorkflowExecution(); child != nil {
			more, err = collect(ctx, c, child.GetWorkflowId(), child.GetRunId())
		} else if next := event.GetWorkflowExecutionContinuedAsNewEventAttributes(); next != nil {
			more, err = collect(ctx, c, workflowID, next.GetNewExecutionRunId())
		}
		if err != nil {
			return nil, err
		}
		all = append(all, more...)
	}
	return all, nil
}

func fetch(ctx context.Context, c client.Client, workflowID, runID string) (*history.History, error) {
	var run history.History
	for events := c.GetWorkflowHistory(ctx, workflowID, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return nil, fmt.Errorf("read the history of %s: %w", workflowID, err)
		}
		run.Events = append(run.Events, event)
	}
	return &run, nil
}

// Start returns what a run was started with.
func Start(run *history.History) *history.WorkflowExecutionStartedEventAttributes {
	return run.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
}

// Marshal returns runs as size-delimited protocol buffers, in which every payload stands as it was sent.
func Marshal(runs []*history.History) ([]byte, error) {
	var data bytes.Buffer
	for _, run := range runs {
		if _, err := protodelim.MarshalTo(&data, run); err != nil {
			return nil, err
		}
	}
	return data.Bytes(), nil
}

// Write stores runs in one compressed file.
func Write(path string, runs []*history.History) error {
	data, err := Marshal(runs)
	if err != nil {
		return err
	}
	var file bytes.Buffer
	compressor := gzip.NewWriter(&file)
	_, err = compressor.Write(data)
	return errors.Join(err, compressor.Close(), os.WriteFile(path, file.Bytes(), 0o644))
}

// Read returns what Write has stored.
func Read(path string) ([]*history.History, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	plain, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	var runs []*history.History
	for data := bufio.NewReader(plain); ; {
		run := &history.History{}
		switch err := protodelim.UnmarshalFrom(data, run); {
		case errors.Is(err, io.EOF):
			return runs, nil
		case err != nil:
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		runs = append(runs, run)
	}
}
