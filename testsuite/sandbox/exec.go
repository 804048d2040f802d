package sandbox

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// An Exec runs a command of pods/exec, and returns its exit code. Its context ends when the caller has gone.
type Exec func(ctx context.Context, command []string, stdout io.Writer) (code int)

// ServeExec has the pod answer pods/exec. Other simulated pods refuse that.
func (c *Container) ServeExec(exec Exec) { c.exec.Store(&exec) }

// serveExec speaks the SPDY protocol, in which the caller opens a stream for each output that it wants, and one for the result.
func serveExec(w http.ResponseWriter, r *http.Request, l *life) {
	exec := l.exec.Load()
	if exec == nil {
		http.Error(w, "this pod runs no commands", http.StatusInternalServerError)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name}); err != nil {
		return
	}
	expected := 1
	for _, output := range []string{corev1.ExecStdoutParam, corev1.ExecStderrParam} {
		if r.FormValue(output) == "1" {
			expected++
		}
	}
	opened := make(chan httpstream.Stream, expected)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			opened <- stream
		}()
		return nil
	})
	if conn == nil {
		return
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	go func() {
		<-conn.CloseChan()
		cancel()
	}()
	streams := map[string]io.Writer{corev1.StreamTypeStdout: io.Discard}
	for range expected {
		select {
		case stream := <-opened:
			defer stream.Close()
			streams[stream.Headers().Get(corev1.StreamType)] = stream
		case <-ctx.Done():
			return
		}
	}
	code := (*exec)(ctx, r.URL.Query()[corev1.ExecCommandParam], streams[corev1.StreamTypeStdout])
	_ = json.NewEncoder(streams[corev1.StreamTypeError]).Encode(resultOf(code))
}

func resultOf(code int) metav1.Status {
	if code == 0 {
		return metav1.Status{Status: metav1.StatusSuccess}
	}
	return metav1.Status{Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason, Details: &metav1.StatusDetails{
		Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(code)}},
	}}
}
