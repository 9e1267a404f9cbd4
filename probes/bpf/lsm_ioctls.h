// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Filesystem ioctls change flags, versions and subvolumes through a read-only descriptor. There are too
// many to list, so each one that is not known to only read needs the right to write the file.
#pragma once
#include "lsm_files.h"

#define IOCTL_TYPE(command) ((command) >> 8 & 0xff)
#define IOCTL_ONLY_RETURNS(command) ((command) >> 30 == 2)
// Without its size, which grows with the structure.
#define IOCTL_NAME(command) ((command) & 0xc000ffff)
#define IOCTL_IN(type, number) (1u << 30 | (type) << 8 | (number))
#define IOCTL_OUT(type, number) (2u << 30 | (type) << 8 | (number))
#define IOCTL_BOTH(type, number) (3u << 30 | (type) << 8 | (number))
#define BTRFS 0x94
#define FIOSETOWN 0x8901
#define SIOCSPGRP 0x8902

// The exceptions to what a command's direction says, from the headers of Linux 7.3.
INLINE bool only_reads(u32 command)
{
	switch (IOCTL_NAME(command)) {
	case IOCTL_OUT('f', 19): // FS_IOC_SET_ENCRYPTION_POLICY
	case IOCTL_OUT('X', 125): // FS_IOC_SHUTDOWN
	case IOCTL_OUT(BTRFS, 43): // QGROUP_LIMIT
	case IOCTL_OUT(0x93, 0x65): // AUTOFS_IOC_EXPIRE
		return false;
	case 1: // FIBMAP
	case 2: // FIGETBSZ
	case IOCTL_BOTH('f', 11): // FS_IOC_FIEMAP
	case IOCTL_BOTH('f', 16): // PAGEMAP_SCAN
	case IOCTL_BOTH('f', 17): // PROCMAP_QUERY
	case IOCTL_IN('f', 21): // FS_IOC_GET_ENCRYPTION_POLICY
	case IOCTL_BOTH('f', 22): // FS_IOC_GET_ENCRYPTION_POLICY_EX
	case IOCTL_BOTH('f', 26): // FS_IOC_GET_ENCRYPTION_KEY_STATUS
	case IOCTL_IN('f', 41): // EXT4_IOC_GETSTATE
	case IOCTL_BOTH('f', 42): // EXT4_IOC_GET_ES_CACHE
	case IOCTL_BOTH('f', 134): // FS_IOC_MEASURE_VERITY
	case IOCTL_BOTH('f', 135): // FS_IOC_READ_VERITY_METADATA
	case IOCTL_BOTH(0x15, 2): // FS_IOC_GETLBMD_CAP
	case IOCTL_BOTH('X', 59): // FS_IOC_GETFSMAP
	case IOCTL_BOTH(BTRFS, 17): // TREE_SEARCH
	case IOCTL_BOTH(BTRFS, 18): // INO_LOOKUP
	case IOCTL_BOTH(BTRFS, 20): // SPACE_INFO
	case IOCTL_BOTH(BTRFS, 29): // SCRUB_PROGRESS
	case IOCTL_BOTH(BTRFS, 30): // DEV_INFO
	case IOCTL_BOTH(BTRFS, 35): // INO_PATHS
	case IOCTL_BOTH(BTRFS, 36): // LOGICAL_INO
	case IOCTL_BOTH(BTRFS, 59): // LOGICAL_INO_V2
	case IOCTL_BOTH(BTRFS, 61): // GET_SUBVOL_ROOTREF
	case IOCTL_BOTH(BTRFS, 62): // INO_LOOKUP_USER
	case IOCTL_BOTH(BTRFS, 66): // GET_CSUMS
		return true;
	}
	return IOCTL_ONLY_RETURNS(command) || IOCTL_TYPE(command) == 'T';
}

SEC("lsm/file_ioctl")
int file_ioctl(u64 *context)
{
	MEMBERS_ONLY(member);
	struct file *file = ARGUMENT(struct file, 0);
	struct dentry *dentry = READ(file, f_path.dentry);
	u16 type = file_type(READ(file, f_inode));
	u32 command = context[1];

	// These name a process for SIGIO in memory that can change after a check. See file_fcntl.
	if ((command == FIOSETOWN || command == SIOCSPGRP) && !member.follow)
		return -EPERM;
	// A clone's target is open for writing, and passes file_permission.
	if ((type != S_IFREG && type != S_IFDIR) || only_reads(command) || command == FICLONE ||
	    command == FICLONERANGE || is_private(READ(dentry, d_sb)) || is_repeated_by_kernel())
		return 0;
	if (command == FS_IOC_SETFLAGS || command == FS_IOC_FSSETXATTR)
		return DECIDE(member, set_extended(w, dentry));
	return DECIDE(member, require(w, dentry, ACTION_WRITE));
}
