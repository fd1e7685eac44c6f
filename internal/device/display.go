package device

import (
	"slices"
	"strings"
)

// Names are in lower case.
var (
	// daemons serve the driver or the screen, whatever kind of context they hold.
	daemons = [...]string{
		"nvidia-cuda-mps-server", "nvidia-cuda-mps-control", "nvidia-persistenced", "nv-hostengine", "nv-fabricmanager",
		"gnome-remote-desktop-daemon", "nxnode.bin", "dcvagent", "gpuagent",
	}
	desktopPrograms = [...]string{
		"x", "xorg", "xwayland", "mutter", "sway", "hyprland", "weston", "niri", "cinnamon", "xfwm4", "picom", "gamescope",
		"nautilus", "loupe", "papers", "ptyxis", "kitty", "alacritty", "ghostty", "wezterm-gui", "zed-editor",
		"firefox", "firefox-bin", "firefox-esr", "thunderbird", "chrome", "chromium", "chromium-browser", "brave", "msedge",
		"code", "cursor", "slack", "discord", "zoom", "steamwebhelper", "snapd-desktop-integration",
	}
	// desktopPrefixes include Windows' own programs, which nvidia-smi.exe lists.
	desktopPrefixes = [...]string{"gnome-", "kwin", "plasma", "cosmic-", "xdg-desktop-portal", "sddm", `c:\windows\`}
)

// isDisplay reports whether a process can be on a card that is otherwise free. Kind is
// nvidia-smi's type: G for graphics, C for compute, C+G for both, and "" when unknown.
// A program with both counts as work unless it is known, since renderers and simulators have both.
func isDisplay(command, kind string) bool {
	command = strings.ToLower(command)
	program, arguments, _ := strings.Cut(command, " ")
	program = program[strings.LastIndexByte(program, '/')+1:]
	switch {
	case kind == "G", slices.Contains(daemons[:], program):
		return true
	case kind != "" && !strings.Contains(kind, "G"):
		return false
	case slices.Contains(desktopPrograms[:], program), strings.Contains(arguments, "--type=gpu-process"):
		return true
	}
	return slices.ContainsFunc(desktopPrefixes[:], func(prefix string) bool { return strings.HasPrefix(program, prefix) })
}
