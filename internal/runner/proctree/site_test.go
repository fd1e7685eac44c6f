package proctree

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func TestParseMode(t *testing.T) {
	for text, want := range map[string]Mode{"": Auto, "auto": Auto, "v2": V2, "cgroup2": V2, "v1": V1, "cgroup1": V1, "none": None} {
		if got, err := ParseMode(text); got != want || err != nil {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	if _, err := ParseMode("v3"); err == nil {
		t.Error("v3 was accepted")
	}
}

func TestLocate(t *testing.T) {
	for name, c := range map[string]struct {
		cgroups, mounts string
		want            map[string]position
	}{
		"unified": {
			"0::/user.slice/a:b.scope\n",
			"22 1 0:5 / /proc rw - proc proc rw\n30 24 0:26 / /my\\040cgroups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
			map[string]position{unified: {"/my cgroups", "/my cgroups/user.slice/a:b.scope"}},
		},
		"part of a v1 hierarchy, as in a container": {
			"4:cpu,cpuacct:/docker/1/job\n3:memory:/docker/10\n0::/\n",
			"31 24 0:27 /docker/1 /c ro - cgroup cgroup rw,cpu,cpuacct\n32 24 0:28 /docker/1 /m ro - cgroup cgroup rw,memory\n",
			map[string]position{"cpu": {"/c", "/c/job"}, "cpuacct": {"/c", "/c/job"}},
		},
		"outside the namespace": {"0::/../other\n", "30 24 0:26 / /c rw - cgroup2 none rw\n", nil},
	} {
		if got := locate(c.cgroups, c.mounts); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestCapacityFollowsAncestors(t *testing.T) {
	for controller, files := range map[string]map[string]string{
		unified:  {"memory.max": "1000", "job/memory.max": "max", "cpu.max": "150000 100000", "job/cpu.max": "max 100000"},
		"memory": {"memory.limit_in_bytes": "1000", "job/memory.limit_in_bytes": "9223372036854771712"},
		"cpu":    {"cpu.cfs_quota_us": "200", "cpu.cfs_period_us": "100", "job/cpu.cfs_quota_us": "-1", "job/cpu.cfs_period_us": "100"},
	} {
		mount := t.TempDir()
		own := map[string]position{controller: {mount, filepath.Join(mount, "job")}}
		check(os.Mkdir(own[controller].dir, 0o700))
		for name, text := range files {
			check(os.WriteFile(filepath.Join(mount, name), []byte(text+"\n"), 0o600))
		}
		if got := limitMemory(5000, own); (got == 1000) != (controller != "cpu") {
			t.Errorf("%q: %d bytes", controller, got)
		}
		if got := limitCPUs(8, own); (got == 2) != (controller != "memory") {
			t.Errorf("%q: %d CPUs", controller, got)
		}
	}
	if TotalMemory() < mib || CPUs() < 1 {
		t.Errorf("this machine has %d bytes and %d CPUs", TotalMemory(), CPUs())
	}
}
