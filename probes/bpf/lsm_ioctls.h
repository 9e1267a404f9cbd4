// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Filesystem ioctls change flags, versions and subvolumes through a read-only descriptor. There are too
// many to list, so each one that is not known to only read needs the right to write the file.
#pragma once
#include "lsm_files.h"

#define IOCTL_TYPE(command) ((command) >> 8 & 0xff)
#define IOCTL_ONLY_RETURNS(command) ((command) >> 30 == 2)
#define FIGETBSZ 2
#define FS_IOC_FIEMAP 0xc020660b
#define FS_IOC_SET_ENCRYPTION_POLICY 0x800c6613 // misdeclared: it only seems to read
#define FIOSETOWN 0x8901
#define SIOCSPGRP 0x8902

INLINE bool only_reads(u32 command)
{
	if (command == FS_IOC_SET_ENCRYPTION_POLICY)
		return false;
	return IOCTL_ONLY_RETURNS(command) || IOCTL_TYPE(command) == 'T' || command == FIGETBSZ ||
	       command == FS_IOC_FIEMAP;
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
	if (command == FIOSETOWN || command == SIOCSPGRP)
		return -EPERM;
	// A clone's target is open for writing, and passes file_permission.
	if ((type != S_IFREG && type != S_IFDIR) || only_reads(command) || command == FICLONE ||
	    command == FICLONERANGE || is_private(READ(dentry, d_sb)) || is_repeated_by_kernel())
		return 0;
	if (command == FS_IOC_SETFLAGS || command == FS_IOC_FSSETXATTR)
		return DECIDE(member, set_extended(w, dentry));
	return DECIDE(member, require(w, dentry, ACTION_WRITE));
}
