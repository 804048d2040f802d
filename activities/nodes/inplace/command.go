package inplace

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

// A run is the record, on the Node, of the one time that a command was started for it.
type run struct {
	Member string    `json:"member"`
	Boot   string    `json:"boot"`
	At     time.Time `json:"at"`
	// Exit is nil while the command runs, and for ever if its worker died first.
	Exit *int `json:"exit,omitempty"`
	// Said is the last line of a command that failed.
	Said string `json:"said,omitempty"`
}

func runOn(node *corev1.Node, member string) (r run, found bool) {
	text := node.Annotations[pool.ActionAnnotation]
	return r, text != "" && json.Unmarshal([]byte(text), &r) == nil && r.Member == member
}

func (r run) store(node *corev1.Node) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, pool.ActionAnnotation, string(rollout.Pack(r)))
}

func observeCommand(member *pool.Member, action config.NodeAction) {
	r, found := runOn(member.Node, askedAs(*member, action))
	ended := r.Exit != nil && (*r.Exit == 0 || killedByReboot(*r.Exit)) || r.Boot != member.Node.Status.NodeInfo.BootID
	if !found || ended && !member.Outdated {
		return
	}
	member.Asked = r.At
	again := fmt.Sprintf("to run it again, `kubectl annotate node %s %s-`", member.Node.Name, pool.ActionAnnotation)
	if !member.Outdated {
		again = strings.Replace(again, "to run it again", "to go on regardless", 1)
	}
	switch {
	case r.Exit == nil:
		member.Trouble = "its command has not been seen to end; " + again
	case *r.Exit == 0:
		member.Trouble = "its command has succeeded"
	default:
		member.Hopeless = !killedByReboot(*r.Exit)
		member.Trouble = fmt.Sprintf("the command of %s exited with code %d (%s); %s", action.Name, *r.Exit, r.Said, again)
	}
}

// runCommand claims the node by compare-and-swap first, so that of all attempts, living or dead, one runs the command.
// The command outlives the call, and the worker too: one that is cut off may leave a node half upgraded.
func runCommand(ctx context.Context, scope pool.Scope, action config.NodeAction, node *corev1.Node) error {
	output, err := outputFile(action)
	if err != nil {
		return err
	}
	claim := run{Member: memberID(node, action.DoneWhen), Boot: node.Status.NodeInfo.BootID, At: time.Now()}
	claimed, err := claim.take(ctx, scope, action, node)
	if !claimed {
		output.Close()
		return err
	}
	command := exec.Command(action.Command[0], action.Command[1:]...)
	command.Env, command.Stdout, command.Stderr, command.SysProcAttr = os.Environ(), output, output, detached()
	for _, variable := range environment(scope, node) {
		command.Env = append(command.Env, variable.Name+"="+variable.Value)
	}
	started := command.Start()
	go func() {
		defer output.Close()
		const cannotRun = 127
		if started != nil {
			claim.Exit, claim.Said = new(cannotRun), started.Error()
		} else if err := command.Wait(); err != nil {
			claim.Exit, claim.Said = new(command.ProcessState.ExitCode()), lastLine(output)
		} else {
			claim.Exit = new(0)
		}
		claim.report(context.WithoutCancel(ctx), scope, node)
	}()
	return nil
}

// outputFile has no name. A pipe would break with the worker, and take the command with it.
func outputFile(action config.NodeAction) (*os.File, error) {
	output, err := os.CreateTemp("", "stagger-node-action-")
	if err != nil {
		return nil, rollout.Fail("node action "+action.Name, "has nowhere to write its output: %v; set TMPDIR for the worker", err)
	}
	_ = os.Remove(output.Name())
	return output, nil
}

// take reports whether this attempt holds the claim. After a lost response it looks, since nobody else would ever run
// a command that it has claimed.
func (r run) take(ctx context.Context, scope pool.Scope, action config.NodeAction, node *corev1.Node) (bool, error) {
	claimed, err := pool.EditNode(ctx, scope.Cluster, node, func(live *corev1.Node) {
		if _, taken := runOn(live, r.Member); !taken && live.Spec.Unschedulable && memberID(live, action.DoneWhen) == r.Member {
			r.store(live)
		}
	})
	if err == nil {
		return claimed, nil
	}
	if live, unread := scope.Cluster.Typed.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{}); unread == nil && r.isOn(live) {
		return true, nil
	}
	return false, err
}

func (r run) isOn(node *corev1.Node) bool {
	stored, found := runOn(node, r.Member)
	return found && stored.At.Equal(r.At)
}

// report is best effort: the node itself shows whether the action has worked.
func (r run) report(ctx context.Context, scope pool.Scope, node *corev1.Node) {
	_, _ = pool.EditNode(ctx, scope.Cluster, node, func(live *corev1.Node) {
		if r.isOn(live) {
			r.store(live)
		}
	})
}

func lastLine(output *os.File) string {
	const window, limit = 4096, 200
	size, _ := output.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(output, max(0, size-window), window))
	text := strings.TrimSpace(string(tail))
	if text == "" {
		return "no output"
	}
	return rollout.Clip(rollout.Plain(text[strings.LastIndexByte(text, '\n')+1:]), limit)
}
