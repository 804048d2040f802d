package realnodes

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Idle is a script that does nothing until it is told to stop. A shell that is a container's first process ignores SIGTERM
// unless it traps it.
const Idle = "trap 'exit 143' TERM; sleep 999999 & wait"

const (
	pauseImage = "pause:1"
	searchPath = "PATH=/usr/local/bin:/bin"
)

// An Image describes an image to build. Each has a shell and the other tools of BusyBox.
type Image struct {
	// Script is the entrypoint, which the shell runs. A container's args are its "$@".
	Script string
	// Programs are files of this machine that the image has on its PATH, with the shared libraries that they need.
	Programs []string
	// Files maps paths in the image to their text.
	Files map[string]string
}

func (c *Cluster) startRegistry(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(HostAddress, "0"))
	if err != nil {
		return err
	}
	c.registry = httptest.NewUnstartedServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	_ = c.registry.Listener.Close()
	c.registry.Listener = listener
	c.registry.Start()
	return c.Push(ctx, pauseImage, Image{Script: Idle})
}

// Push builds an image and puts it in the cluster's registry, under a name with no host, such as "app:2". A node that
// has pulled a name keeps what it got, so tests that share a cluster give different images different names.
func (c *Cluster) Push(ctx context.Context, reference string, image Image) error {
	built, err := image.build(ctx, c.programs["busybox"])
	if err != nil {
		return fmt.Errorf("build %s: %w", reference, err)
	}
	return c.upload(ctx, reference, built)
}

func (c *Cluster) upload(ctx context.Context, reference string, built v1.Image) error {
	// This expands the name as a kubelet does: app becomes library/app.
	tag, err := name.NewTag(reference)
	if err != nil {
		return err
	}
	if tag.RegistryStr() != name.DefaultRegistry {
		return fmt.Errorf("push %s: nodes reach no registry by name, so leave the host out", reference)
	}
	target, err := name.NewTag(fmt.Sprintf("%s/%s:%s", c.registry.Listener.Addr(), tag.RepositoryStr(), tag.TagStr()), name.Insecure)
	if err != nil {
		return err
	}
	if err := remote.Write(target, built, remote.WithContext(ctx)); err != nil {
		return fmt.Errorf("push %s: %w", reference, err)
	}
	return nil
}

// build gives the shell and each program a layer, so that a node unpacks them once for all the images that begin with them.
func (i Image) build(ctx context.Context, busybox string) (v1.Image, error) {
	shell, err := shellLayer(ctx, busybox)
	if err != nil {
		return nil, err
	}
	layers := []v1.Layer{shell}
	for _, program := range i.Programs {
		layer, err := programLayer(ctx, program)
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	files, err := textLayer(i.Files)
	if err != nil {
		return nil, err
	}
	return assemble(v1.Config{Entrypoint: []string{"/bin/sh", "-c", i.Script, "sh"}, Env: []string{searchPath}}, append(layers, files)...)
}

func assemble(config v1.Config, layers ...v1.Layer) (v1.Image, error) {
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: config,
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layers...)
}
