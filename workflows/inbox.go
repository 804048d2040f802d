package workflows

import (
	"encoding/json"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// inbox holds a rollout's signals in the order in which they were sent. The SDK gives each name a channel of its own,
// which loses that order: "resume, pause" sent while no worker ran could be read as "pause, resume".
type inbox struct {
	signals []signal
}

type signal struct {
	name    string
	payload *common.Payload
}

func (i *inbox) empty() bool { return len(i.signals) == 0 }

type inboxKey struct{}

func inboxOf(ctx workflow.Context) *inbox {
	box, ok := ctx.Value(inboxKey{}).(*inbox)
	if !ok {
		panic("the worker's options lack workflows.Interceptor")
	}
	return box
}

// Interceptor must be among the options of whatever runs these workflows. It keeps controls in order.
func Interceptor() interceptor.WorkerInterceptor { return &ordering{} }

type ordering struct {
	interceptor.WorkerInterceptorBase
}

func (*ordering) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &orderedSignals{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type orderedSignals struct {
	interceptor.WorkflowInboundInterceptorBase
	inbox inbox
}

func (o *orderedSignals) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	return o.Next.ExecuteWorkflow(workflow.WithValue(ctx, inboxKey{}, &o.inbox), in)
}

func (o *orderedSignals) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	if workflow.GetInfo(ctx).WorkflowType.Name != rollout.WorkflowRollout || in.SignalName == signalProgress {
		return o.Next.HandleSignal(ctx, in)
	}
	received := signal{name: in.SignalName}
	if payloads := in.Arg.GetPayloads(); len(payloads) > 0 {
		received.payload = payloads[0]
	}
	o.inbox.signals = append(o.inbox.signals, received)
	return nil
}

// planText finds the plan in a workflow's input: a JSON object, its text as a JSON string, or its text as bytes.
func planText(input converter.RawValue) []byte {
	payload := input.Payload()
	var text string
	if string(payload.GetMetadata()[converter.MetadataEncoding]) == converter.MetadataEncodingJSON &&
		json.Unmarshal(payload.GetData(), &text) == nil {
		return []byte(text)
	}
	return payload.GetData()
}
