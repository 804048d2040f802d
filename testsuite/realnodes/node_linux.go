package realnodes

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// machineFiles are the templates of what a new node has on its disk.
//
//go:embed machine
var machineFiles embed.FS

// machineFacts fill the templates in.
type machineFacts struct {
	Name, Dir, Labels, Kubeconfig string
	// Prefix is the first three parts of the addresses of the node and its pods.
	Prefix, HardwareAddress    string
	Host, Registry, PauseImage string
	Programs                   programs.Paths
}

// A Node is a machine made of namespaces. It sees the host's files, so a hostPath volume can bring them into a pod.
type Node struct {
	Name string
	// Dir is the node's disk, with kubelet.log and containerd.log.
	Dir string

	cluster *Cluster

	mu   sync.Mutex
	init *process.Process
}

func (n *Node) writeDisk(facts machineFacts) error {
	return fs.WalkDir(machineFiles, "machine", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := filepath.Join(n.Dir, strings.TrimPrefix(path, "machine"))
		if entry.IsDir() {
			return os.MkdirAll(target, 0o755)
		}
		file, err := template.New(entry.Name()).Funcs(template.FuncMap{"dir": filepath.Dir}).ParseFS(machineFiles, path)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		if err := file.Execute(&text, facts); err != nil {
			return err
		}
		return os.WriteFile(target, text.Bytes(), 0o700)
	})
}

// PowerOn boots the node, and waits until it is Ready with a new boot ID. Its pods restart in their own time.
func (n *Node) PowerOn(ctx context.Context) error {
	bootID := string(uuid.NewUUID())
	init, err := n.boot(bootID)
	if err != nil {
		return fmt.Errorf("boot node %s: %w", n.Name, err)
	}
	return n.await(ctx, init, func(ctx context.Context) error {
		node, err := n.cluster.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		if !ready || node.Status.NodeInfo.BootID != bootID {
			return fmt.Errorf("it has not reported Ready since it booted: %v", node.Status.Conditions)
		}
		return nil
	})
}

func (n *Node) boot(bootID string) (*process.Process, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.init != nil {
		return nil, errors.New("it is already on")
	}
	paths := n.cluster.programs
	cmd := exec.Command(paths["busybox"], "sh", "init.sh")
	cmd.Dir, cmd.SysProcAttr = n.Dir, &syscall.SysProcAttr{Cloneflags: namespaces}
	cmd.Env = []string{
		"BOOT_ID=" + bootID,
		"PATH=" + strings.Join([]string{filepath.Dir(paths["kubelet"]), filepath.Dir(paths["containerd"]), os.Getenv("PATH")}, ":"),
	}
	init, err := process.StartLogged(cmd, filepath.Join(n.Dir, "init.log"))
	if err != nil {
		return nil, err
	}
	n.init = init
	return init, plugIn(init.PID())
}

// PowerOff ends everything on the node at once. Its disk is kept.
func (n *Node) PowerOff() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.init != nil {
		n.init.Kill()
		n.init = nil
	}
}

// Reboot is PowerOff followed by PowerOn.
func (n *Node) Reboot(ctx context.Context) error {
	n.PowerOff()
	return n.PowerOn(ctx)
}

// RestartKubelet kills the kubelet, and waits until a new one has started. The containers keep running.
func (n *Node) RestartKubelet(ctx context.Context) error {
	n.mu.Lock()
	init := n.init
	n.mu.Unlock()
	if init == nil {
		return fmt.Errorf("node %s is off", n.Name)
	}
	before, err := n.kubeletStarts(ctx)
	if err != nil {
		return err
	}
	init.Signal(syscall.SIGUSR1)
	return n.await(ctx, init, func(ctx context.Context) error {
		starts, err := n.kubeletStarts(ctx)
		if err == nil && starts <= before {
			return errors.New("no new kubelet has started")
		}
		return err
	})
}

// KillContainer is kill -9 for the first process of a container, and so for all of them. The ID is as in a pod's status.
func (n *Node) KillContainer(ctx context.Context, id string) error {
	n.mu.Lock()
	init := n.init
	n.mu.Unlock()
	if init == nil {
		return fmt.Errorf("node %s is off", n.Name)
	}
	ctr := filepath.Join(filepath.Dir(n.cluster.programs["containerd"]), "ctr")
	socket := fmt.Sprintf("/proc/%d/root/run/containerd/containerd.sock", init.PID())
	output, err := exec.CommandContext(ctx, ctr, "--address", socket, "--namespace", "k8s.io",
		"tasks", "kill", "--signal", "SIGKILL", strings.TrimPrefix(id, "containerd://")).CombinedOutput()
	if err != nil {
		return fmt.Errorf("kill a container on node %s: %w: %s", n.Name, err, output)
	}
	return nil
}

func (n *Node) kubeletStarts(ctx context.Context) (int, error) {
	starts, err := n.cluster.Client.CoreV1().Events(metav1.NamespaceDefault).
		List(ctx, metav1.ListOptions{FieldSelector: "reason=Starting,involvedObject.name=" + n.Name})
	if err != nil {
		return 0, fmt.Errorf("read the events of node %s: %w", n.Name, err)
	}
	return len(starts.Items), nil
}

// await fails at once, with the end of the log, if the kubelet or containerd gives up.
func (n *Node) await(ctx context.Context, init *process.Process, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, sandbox.Patience)
	defer cancel()
	if err := init.WaitReady(ctx, check); err != nil {
		return fmt.Errorf("node %s: %w", n.Name, err)
	}
	return nil
}
