package realnodes

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// An entry is a file, a link or a folder of a layer.
type entry struct {
	header  tar.Header
	content []byte
}

func file(path string, content []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: 0o755, Size: int64(len(content))}, content}
}

func link(path, target string) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: path, Linkname: target}}
}

func shellLayer(ctx context.Context, busybox string) (v1.Layer, error) {
	content, err := os.ReadFile(busybox)
	if err != nil {
		return nil, err
	}
	tools, err := exec.CommandContext(ctx, busybox, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("list the tools of BusyBox: %w", err)
	}
	entries := []entry{file("/bin/busybox", content), {header: tar.Header{Typeflag: tar.TypeDir, Name: "/tmp/", Mode: 0o1777}}}
	for tool := range strings.FieldsSeq(string(tools)) {
		if tool != "busybox" {
			entries = append(entries, link("/bin/"+tool, "busybox"))
		}
	}
	return pack(entries)
}

// programLayer keeps a program and its libraries at their paths on this machine, where the loader expects them.
func programLayer(ctx context.Context, program string) (v1.Layer, error) {
	path, err := filepath.Abs(program)
	if err != nil {
		return nil, err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	var entries []entry
	if onPath := "/usr/local/bin/" + filepath.Base(program); onPath != path {
		entries = append(entries, link(onPath, path))
	}
	for _, path := range append(libraries(ctx, path), path) {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		entries = append(entries, file(filepath.Clean(path), content))
	}
	return pack(entries)
}

// libraries lists what a program loads. ldd fails for a static program or a script, which load nothing.
func libraries(ctx context.Context, program string) []string {
	listing, _ := exec.CommandContext(ctx, "ldd", program).Output()
	var paths []string
	for _, match := range regexp.MustCompile(`\s(/\S+) \(0x`).FindAllStringSubmatch(string(listing), -1) {
		paths = append(paths, match[1])
	}
	return paths
}

func textLayer(files map[string]string) (v1.Layer, error) {
	var entries []entry
	for _, path := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, file(path, []byte(files[path])))
	}
	return pack(entries)
}

// pack does not compress, which would cost more time than the bridge takes to carry the bytes.
func pack(entries []entry) (v1.Layer, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, e := range entries {
		e.header.Name = strings.TrimPrefix(e.header.Name, "/")
		if err := writer.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return static.NewLayer(archive.Bytes(), types.DockerUncompressedLayer), nil
}
