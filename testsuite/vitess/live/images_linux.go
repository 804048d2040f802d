package live

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"

	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/realnodes"
)

// The images of real nodes. Each has Vitess and MySQL 8.4, as vitess/lite does.
const (
	Image23 = "vitess/lite:v23.0.3"
	Image24 = "vitess/lite:v24.0.4"
)

// idleExporter is an image for the container that a real operator adds to each tablet. It exports nothing.
const idleExporter = "mysqld-exporter:idle"

// vtorcWithoutCell drops a flag that came with Vitess 24, so that one version of the operator can run both images.
const vtorcWithoutCell = `#!/bin/sh
for flag; do
	shift
	case $flag in --cell=*) ;; *) set -- "$@" "$flag" ;; esac
done
exec /usr/local/bin/vtorc "$@"
`

// ImageBundles is what the images are made of.
func ImageBundles() []programs.Bundle {
	return []programs.Bundle{programs.MySQL(), programs.VitessImage23(), programs.VitessImage24()}
}

func pushImages(ctx context.Context, nodes *realnodes.Cluster) error {
	for name, bundle := range map[string]programs.Bundle{Image23: programs.VitessImage23(), Image24: programs.VitessImage24()} {
		image, err := liteImage(ctx, bundle)
		if err != nil {
			return err
		}
		if name == Image23 {
			image.Files["/vt/bin/vtorc"] = vtorcWithoutCell
		}
		if err := nodes.Push(ctx, name, image); err != nil {
			return err
		}
	}
	return nodes.Push(ctx, idleExporter, realnodes.Image{Files: map[string]string{"/bin/mysqld_exporter": "#!/bin/sh\n" + realnodes.Idle}})
}

// liteImage has the programs where vitess-operator looks for them. MySQL comes first, so that the versions share its layers.
func liteImage(ctx context.Context, bundle programs.Bundle) (realnodes.Image, error) {
	mysql, err := programs.MySQL().Find(ctx)
	if err != nil {
		return realnodes.Image{}, err
	}
	vitess, err := bundle.Find(ctx)
	if err != nil {
		return realnodes.Image{}, err
	}
	// The operator's init containers need bash.
	bash, err := exec.LookPath("bash")
	if err != nil {
		return realnodes.Image{}, err
	}
	root := filepath.Dir(filepath.Dir(mysql["mysqld"]))
	image := realnodes.Image{
		Programs: []string{bash, mysql["mysqld"], mysql["mysqladmin"]},
		Files: map[string]string{
			"/etc/passwd":         fmt.Sprintf("vitess:x:%d:%[1]d::/tmp:/bin/sh\n", vitessUser),
			"/etc/small.cnf":      smallConfig,
			"/usr/sbin/mysqld":    launcher(mysql["mysqld"], "--basedir="+root),
			"/usr/bin/mysqladmin": launcher(mysql["mysqladmin"], ""),
		},
	}
	for _, plugin := range []string{"semisync_source.so", "semisync_replica.so", "component_reference_cache.so"} {
		image.Programs = append(image.Programs, filepath.Join(root, "lib", "plugin", plugin))
	}
	for _, name := range slices.Sorted(maps.Keys(vitess)) {
		image.Programs = append(image.Programs, vitess[name])
		image.Files["/vt/bin/"+name] = launcher("/usr/local/bin/"+name, "")
	}
	return image, nil
}

// launcher is a script that becomes a program, with one more argument at the end.
func launcher(program, last string) string {
	return fmt.Sprintf("#!/bin/sh\nexec %s \"$@\" %s\n", program, last)
}
