package cli

import (
	"runtime"
	"runtime/debug"
)

// release is set when linking: -ldflags "-X github.com/gradus-ml/gradus/internal/cli.release=v1.0.0".
var release string

// Version returns the release's name, or else the version that the go command recorded.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func printVersion(env *Env) error {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	if env.JSON {
		return env.Emit(map[string]string{"version": Version(), "go": runtime.Version(), "platform": platform})
	}
	env.Printf("%s (gradus) %s %s %s\n", env.name, Version(), runtime.Version(), platform)
	return nil
}
