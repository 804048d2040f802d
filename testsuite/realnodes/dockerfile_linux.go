package realnodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
)

// A recipe is what the Dockerfile says of the worker's image.
type recipe struct {
	// tags are those of `go build`, and binary is the path of its result in the image.
	tags, binary string
	config       v1.Config
}

// PushWorker is Push for the image that the checkout's Dockerfile describes: its build tags, the binary's path, the variables,
// the user and the entry point. BusyBox stands in for Alpine, and the binary is linked to this machine's C library.
func (c *Cluster) PushWorker(ctx context.Context, reference string) error {
	root, err := programs.Checkout()
	if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(root, "Dockerfile"))
	if err != nil {
		return err
	}
	r, err := readDockerfile(string(text))
	if err != nil {
		return fmt.Errorf("read the Dockerfile: %w", err)
	}
	image, err := r.build(ctx, c.programs["busybox"])
	if err != nil {
		return fmt.Errorf("build %s: %w", reference, err)
	}
	return c.upload(ctx, reference, image)
}

// readDockerfile refuses whatever it can't follow in the last stage, so that the image of the tests can't drift from it.
func readDockerfile(text string) (recipe, error) {
	build := regexp.MustCompile(`go build -tags (\S+) .* -o (\S+) \.\n`).FindStringSubmatch(text)
	_, lastStage, found := strings.Cut(text, "\nFROM alpine:")
	if build == nil || !found {
		return recipe{}, errors.New("it has no `go build -tags TAGS ... -o PATH .`, or no stage from Alpine")
	}
	r := recipe{tags: build[1], config: v1.Config{Env: []string{searchPath}}}
	for _, line := range strings.Split(lastStage, "\n")[1:] {
		if err := r.follow(line, build[2]); err != nil {
			return recipe{}, fmt.Errorf("%s: %w", line, err)
		}
	}
	return r, nil
}

// follow adds one line of the last stage. built is where the stage before has left the binary.
func (r *recipe) follow(line, built string) error {
	instruction, rest, _ := strings.Cut(line, " ")
	target, copiesBinary := strings.CutPrefix(line, "COPY --from=build "+built+" ")
	switch {
	case instruction == "", instruction == "#":
	case copiesBinary:
		r.binary = target
	case instruction == "ENV" && !strings.Contains(rest, " "):
		r.config.Env = append(r.config.Env, rest)
	case instruction == "USER":
		r.config.User = rest
	case instruction == "ENTRYPOINT":
		return json.Unmarshal([]byte(rest), &r.config.Entrypoint)
	case instruction == "CMD":
		return json.Unmarshal([]byte(rest), &r.config.Cmd)
	default:
		return errors.New("teach recipe.follow this instruction")
	}
	return nil
}

func (r recipe) build(ctx context.Context, busybox string) (v1.Image, error) {
	shell, err := shellLayer(ctx, busybox)
	if err != nil {
		return nil, err
	}
	binary, err := harness.Build(ctx, "stagger-image", "-tags="+r.tags, "-ldflags=-s -w")
	if err != nil {
		return nil, err
	}
	sources := map[string]string{r.binary: binary}
	for _, library := range libraries(ctx, binary) {
		sources[filepath.Clean(library)] = library
	}
	var entries []entry
	for path, source := range sources {
		content, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		entries = append(entries, file(path, content))
	}
	program, err := pack(entries)
	if err != nil {
		return nil, err
	}
	return assemble(r.config, shell, program)
}
