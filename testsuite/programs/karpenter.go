package programs

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Karpenter is Karpenter's controllers with their kwok provider. Their first build takes minutes.
func Karpenter() Bundle {
	return Bundle{
		Name:     "karpenter",
		Pinned:   true,
		Programs: map[string]string{"karpenter": "sigs.k8s.io/karpenter/kwok"},
		Module:   "karpenter",
	}
}

// KarpenterSource returns the folder of Karpenter's source in Go's module cache, downloading it if need be.
func KarpenterSource(ctx context.Context) (string, error) {
	root, err := Checkout()
	if err != nil {
		return "", err
	}
	download := exec.CommandContext(ctx, "go", "mod", "download", "-json", "sigs.k8s.io/karpenter")
	download.Dir = filepath.Join(root, "testsuite", "tools", Karpenter().Module)
	answer, err := download.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", download, err, answer)
	}
	var module struct{ Dir string }
	err = json.Unmarshal(answer, &module)
	return module.Dir, err
}
