package home

import "golang.org/x/sys/unix"

// File systems that x/sys does not name, by their statfs magic.
const (
	lustreMagic  = 0x0bd00bd0
	gpfsMagic    = 0x47504653
	beegfsMagic  = 0x19830326
	panasasMagic = 0xaad7aaea
	wekaMagic    = 0x18031977
)

func onNetwork(dir string) bool {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return false
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.AFS_SUPER_MAGIC,
		unix.AFS_FS_MAGIC, unix.V9FS_MAGIC, unix.FUSE_SUPER_MAGIC, lustreMagic, gpfsMagic, beegfsMagic, panasasMagic, wekaMagic:
		return true
	}
	return false
}
