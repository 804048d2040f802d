package session

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

// Holder is the process that runs the full worker.
type Holder struct {
	PID     int  `json:"pid"`
	Serving bool `json:"serving"`
	// Kubeconfig names its files. A worker rereads them, so commands with the same files have the same current context.
	Kubeconfig string `json:"kubeconfig"`
	// Settings is a digest of the settings that say what a plan's names mean, and what may enter a history.
	Settings string `json:"settings"`
	// KeyFile is the path of its keys, or empty.
	KeyFile string `json:"keyFile"`
}

// holderWith describes this process as it would be with some settings and a role.
func holderWith(settings config.Settings, role Role) Holder {
	home, _ := os.UserHomeDir()
	paths := filepath.SplitList(cmp.Or(givenKubeconfig(settings), filepath.Join(home, ".kube", "config")))
	for i, path := range paths {
		absolute, _ := filepath.Abs(path)
		paths[i] = cmp.Or(absolute, path)
	}
	meaning := config.Settings{
		LockNamespace: settings.LockNamespace, OmitLogs: settings.OmitLogs,
		Clusters: settings.Clusters, Endpoints: settings.Endpoints, NodeActions: settings.NodeActions,
	}
	return Holder{
		PID: os.Getpid(), Serving: role == Serving,
		Kubeconfig: strings.Join(paths, string(filepath.ListSeparator)),
		Settings:   fmt.Sprintf("%x", sha256.Sum256(rollout.Pack(meaning))),
		KeyFile:    settings.Encryption.KeyFile,
	}
}

// givenKubeconfig is the kubeconfig that was asked for by name, or "" for the default.
func givenKubeconfig(settings config.Settings) string {
	return cmp.Or(settings.Kubeconfig, os.Getenv("KUBECONFIG"))
}

// Suits refuses a worker on which a plan could land in other clusters than this command's settings mean. Whoever starts
// `stagger serve` means its settings to count, so only a kubeconfig that was asked for by name overrules it.
//
// The key file always counts, since the command writes and reads payloads itself.
func (h Holder) Suits(settings config.Settings) error {
	own := holderWith(settings, Moving)
	kubeconfigCounts := !h.Serving || givenKubeconfig(settings) != ""
	var difference string
	switch {
	case own.Kubeconfig != h.Kubeconfig && kubeconfigCounts:
		difference = fmt.Sprintf("the kubeconfig %s, and this command has %s", h.Kubeconfig, own.Kubeconfig)
	case own.KeyFile != h.KeyFile:
		difference = h.otherKeyFile(own)
	case own.Settings != h.Settings && !h.Serving:
		difference = "other clusters, endpoints, node actions, lock namespace or omitLogs than this command's settings"
	default:
		return nil
	}
	return h.differs(difference)
}

// Reads fails if the holder's worker might not be able to decrypt what a command with these settings sends. Any worker reads
// what is sent with no key.
func (h Holder) Reads(settings config.Settings) error {
	if own := holderWith(settings, Moving); own.KeyFile != "" && own.KeyFile != h.KeyFile {
		return h.differs(h.otherKeyFile(own))
	}
	return nil
}

func (h Holder) otherKeyFile(own Holder) string {
	return fmt.Sprintf("%s as encryption.keyFile, and this command has %s", cmp.Or(h.KeyFile, "none"), cmp.Or(own.KeyFile, "none"))
}

func (h Holder) differs(difference string) error {
	return fmt.Errorf("process %d runs the worker of this state folder with %s: use the same, or another --state-dir", h.PID, difference)
}
