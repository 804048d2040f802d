package vtctld

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"stagger.dev/stagger/rollout"
)

// detached is a shell script that runs its arguments and passes on what they print and their exit code. They run to their end
// even if the container runtime kills the script, or closes its output, when the caller has gone.
const detached = `(trap '' HUP; said=$("$@" 2>&1); code=$?; printf %s "$said"; exit $code) & wait $!`

// A Pod is a pod of vtctld, in which reparents run as vtctldclient.
//
// vtctld drops a reparent as soon as its caller's connection closes. Dropped during the demotion, the reparent is undone, and the
// gates then fail the queries that they had buffered for a new primary. A caller in vtctld's own container dies only with vtctld.
type Pod struct {
	Name string
	// Server is the address of vtctld from within the pod.
	Server string
	// Exec runs a command in vtctld's container.
	Exec func(ctx context.Context, command []string) (code int, output string, err error)
}

// Check fails if the pod can't run a reparent.
func (p Pod) Check(ctx context.Context) error {
	_, err := p.timeoutFlag(ctx)
	return err
}

// timeoutFlag asks vtctldclient how it spells the flag that bounds a command, which changed with Vitess 23. Without that flag it
// would try for an hour to reach vtctld, and might reparent long after anything was checked.
func (p Pod) timeoutFlag(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	code, help, err := p.vtctldclient(ctx, "--help")
	if err != nil {
		return "", err
	}
	if flag := regexp.MustCompile(`--action[-_]timeout`).FindString(help); flag != "" {
		return flag, nil
	}
	return "", rollout.Fail("pod/"+p.Name, "it can't run vtctldclient, which makes the reparents (exit code %d: %s); "+
		"give vtctld an image that has it and sh, such as vitess/lite, or name an endpoint as vtctld", code, lastWords(help))
}

// Promote reparents from within the pod. Once begun, that goes on whatever becomes of this process.
func (p Pod) Promote(ctx context.Context, promotion Promotion) error {
	timeoutFlag, err := p.timeoutFlag(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ReparentTimeout+readTimeout)
	defer cancel()
	connection := []string{"--server=" + p.Server, timeoutFlag + "=" + ReparentTimeout.String()}
	code, output, err := p.vtctldclient(ctx, slices.Concat(connection, promotion.arguments())...)
	if err != nil || code == 0 {
		return err
	}
	if answer := statusIn(lastWords(output)); answer != nil {
		return outcome("vtctld", promotion.Shard, answer)
	}
	return fmt.Errorf("vtctldclient in pod %s ended with exit code %d: %s", p.Name, code, lastWords(output))
}

func (p Pod) vtctldclient(ctx context.Context, arguments ...string) (code int, output string, err error) {
	return p.Exec(ctx, append([]string{"sh", "-c", detached, "sh", "vtctldclient"}, arguments...))
}

// arguments words a promotion for vtctldclient.
func (p Promotion) arguments() []string {
	command := []string{"PlannedReparentShard", "--allow-cross-cell-promotion"}
	if p.Emergency {
		command = []string{"EmergencyReparentShard", "--wait-for-all-tablets"}
		for _, alias := range p.Delayed {
			command = append(command, "--ignore-replicas="+alias)
		}
	}
	return append(command, "--expected-primary="+p.Expected, "--new-primary="+p.Primary,
		"--wait-replicas-timeout="+replicasTimeout.String(), "--", p.Shard.String())
}

// lastWords returns the last entry that vtctldclient has logged. From Vitess 24 on each is a line of JSON.
func lastWords(output string) string {
	const longest = 1000
	output = strings.TrimSpace(output)
	var entry struct{ Msg string }
	if json.Unmarshal([]byte(output[strings.LastIndex(output, "\n")+1:]), &entry) == nil {
		return rollout.Clip(entry.Msg, longest)
	}
	// Before that, the entry of a failure comes from main.go, and may have several lines.
	return rollout.Clip(output[max(0, strings.LastIndex(output, "main.go:")):], longest)
}

var grpcError = regexp.MustCompile(`(?s)rpc error: code = (\w+) desc = (.*)`)

// statusIn returns the answer of vtctld that a text quotes, or nil.
func statusIn(text string) error {
	match := grpcError.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		if code.String() == match[1] {
			return status.Error(code, match[2])
		}
	}
	return nil
}
