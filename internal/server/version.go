package server

import (
	"fmt"
	"os"
	"runtime/debug"
)

// release is set by the linker in a release's builds.
var release string

// Version is this binary's release, or else its module version.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// Build tells this binary's file from another of the same Version.
func Build() string {
	path, _ := os.Executable()
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x-%x", info.Size(), info.ModTime().Unix())
}
