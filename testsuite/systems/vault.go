package systems

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"stagger.dev/stagger/testsuite/programs"
)

// Vault is three nodes on integrated storage, declared by the hooks of examples/systems/vault.yaml. Each is unsealed as it starts.
func Vault() System { return &vault{} }

type vault struct {
	d       *Deployment
	program string
	keys    atomic.Pointer[vaultKeys]
	// active is the node that the writer stays with until it is refused.
	active *Member
	// indexOf has, for each row, an index of the Raft log by which it was written.
	indexOf sync.Map
}

type vaultKeys struct {
	Unseal []string `json:"keys"`
	Token  string   `json:"root_token"`
}

const vaultPort = 8200

func (v *vault) setUp(ctx context.Context, d *Deployment) (arranged layout, err error) {
	v.d = d
	v.keys.Store(&vaultKeys{})
	if v.program, err = programs.Vault().Path(ctx, "vault"); err != nil {
		return arranged, err
	}
	root, err := programs.Checkout()
	if err != nil {
		return arranged, err
	}
	text, err := os.ReadFile(filepath.Join(root, "examples", "systems", "vault.yaml"))
	var patch metav1.PartialObjectMetadata
	err = errors.Join(err, yaml.Unmarshal(text, &patch))
	return layout{annotation: strings.ReplaceAll(patch.Annotations["stagger.dev/system"], "vault-stagger", Set), shards: threeCopies}, err
}

func (v *vault) commands(_ context.Context, m *Member, podIP string) ([]*exec.Cmd, error) {
	settings := m.Dir + ".hcl"
	cmd := exec.Command(v.program, "server", "-config", settings)
	cmd.Env = []string{"HOME=" + m.Dir}
	return []*exec.Cmd{cmd}, os.WriteFile(settings, fmt.Appendf(nil, `
disable_mlock = true
api_addr = "http://%[1]s:8200"
cluster_addr = "https://%[1]s:8201"
listener "tcp" {
  address = "%[1]s:8200"
  tls_disable = true
}
listener "tcp" {
  address = "%[2]s:8200"
  tls_disable = true
}
storage "raft" {
  path = "%[3]s"
  node_id = "%[4]s"
  retry_join {
    leader_api_addr = "http://%[5]s:8200"
  }
}
`, m.IP, podIP, m.Dir, m.Name, v.d.Members[1].IP), 0o600)
}

func (v *vault) request(m *Member, method, path, body string) request {
	return request{method: method, url: "http://" + m.address(vaultPort) + "/v1/" + path, body: body, token: v.keys.Load().Token}
}

func (v *vault) probe(ctx context.Context, m *Member, _ string) error {
	sealed := call(ctx, v.request(m, http.MethodGet, "sys/health?standbyok=true", ""), &struct{}{})
	if keys := v.keys.Load().Unseal; sealed != nil && len(keys) > 0 {
		return errors.Join(sealed, call(ctx, v.request(m, http.MethodPut, "sys/unseal", fmt.Sprintf(`{"key": %q}`, keys[0])), &struct{}{}))
	}
	return sealed
}

func (v *vault) form(ctx context.Context) (map[string]string, error) {
	first := v.d.Members[1]
	if v.keys.Load().Token == "" {
		var keys vaultKeys
		if err := call(ctx, v.request(first, http.MethodPut, "sys/init", `{"secret_shares": 1, "secret_threshold": 1}`), &keys); err != nil {
			return nil, err
		}
		v.keys.Store(&keys)
	}
	var autopilot struct{ Data struct{ Voters []string } }
	err := call(ctx, v.request(first, http.MethodGet, "sys/storage/raft/autopilot/state", ""), &autopilot)
	if len(autopilot.Data.Voters) < len(v.d.Members) {
		return nil, errors.Join(err, errors.New("not all nodes vote yet"))
	}
	if err := call(ctx, v.request(first, http.MethodPost, "sys/mounts/rows", `{"type": "kv"}`), &struct{}{}); err != nil {
		return nil, err
	}
	token := fmt.Sprintf(`{"id": %q, "policies": ["root"]}`, Password)
	return map[string]string{"token": Password}, call(ctx, v.request(first, http.MethodPost, "auth/token/create", token), &struct{}{})
}

type vaultLeader struct {
	Leads   bool   `json:"is_self"`
	Applied uint64 `json:"raft_applied_index"`
}

func (v *vault) leader(ctx context.Context, m *Member) (said vaultLeader, err error) {
	err = call(ctx, v.request(m, http.MethodGet, "sys/leader", ""), &said)
	return said, err
}

func (v *vault) write(ctx context.Context, row int) error {
	for _, m := range v.d.Members {
		if v.active == nil && !m.isHobbled() && v.leads(ctx, m) {
			v.active = m
		}
	}
	active := v.active
	if v.active = nil; active == nil {
		return errors.New("no node is active")
	}
	if err := call(ctx, v.request(active, http.MethodPut, fmt.Sprint("rows/", row), `{"a": "b"}`), &struct{}{}); err != nil {
		return err
	}
	said, err := v.leader(ctx, active)
	if v.indexOf.Store(row, said.Applied); said.Leads {
		v.active = active
	}
	return err
}

// holds goes by the Raft log, since a standby serves no read itself.
func (v *vault) holds(ctx context.Context, m *Member, row int) bool {
	index, written := v.indexOf.Load(row)
	said, err := v.leader(ctx, m)
	return written && err == nil && said.Applied >= index.(uint64)
}

func (v *vault) rows(ctx context.Context) (map[int]bool, error) {
	var listed struct{ Data struct{ Keys []string } }
	err := call(ctx, v.request(v.d.LeaderOf(0), http.MethodGet, "rows?list=true", ""), &listed)
	return rowSet(listed.Data.Keys), err
}

func (v *vault) leads(ctx context.Context, m *Member) bool {
	said, _ := v.leader(ctx, m)
	return said.Leads
}

func (v *vault) hobble(_ context.Context, m *Member) (func(), error) { return m.freeze(), nil }

type request struct{ method, url, body, token string }

// call makes a request that must succeed, and decodes its answer if it has one.
func call[T any](ctx context.Context, r request, answer *T) error {
	made, err := http.NewRequestWithContext(ctx, r.method, r.url, strings.NewReader(r.body))
	if err != nil {
		return err
	}
	made.Header.Set("X-Vault-Token", r.token)
	response, err := http.DefaultClient.Do(made)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil, response.StatusCode/100 != 2:
		return errors.Join(err, fmt.Errorf("%s %s: %s: %s", r.method, r.url, response.Status, body))
	case len(body) == 0:
		return nil
	}
	return json.Unmarshal(body, answer)
}
