// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Files that a session may write although no path rule says so.
#pragma once
#include "lsm.h"

#define CAP_SYS_ADMIN 21
#define PTY_MAJOR 136

// A host's overlay repeats each call on its upper layer, with the rights of whoever mounted it. The
// call was judged on the overlay. No process of a session can hold these rights itself.
INLINE bool is_repeated_by_kernel(void)
{
	struct task_struct *task = bpf_get_current_task();
	struct cred *cred = READ(task, cred);

	return cred != READ(task, real_cred) && !READ(READ(cred, user_ns), level) &&
	       effective_capabilities(cred) & 1 << CAP_SYS_ADMIN;
}

// A pty is the session's if the session opened its master. The init's setgroups() made a list of groups
// that all its descendants share and none can replace, and the master's credentials point to it.
INLINE bool is_own_terminal(struct dentry *dentry)
{
	struct inode *inode = READ(dentry, d_inode);

	if (READ(READ(dentry, d_sb), s_magic) != DEVPTS_SUPER_MAGIC || READ(inode, i_rdev) >> 20 != PTY_MAJOR)
		return false;

	struct tty_struct *master = READ((struct tty_struct *)READ(dentry, d_fsdata), link);
	struct list_head *first = READ(master, tty_files.next);
	if (!master || first == &master->tty_files)
		return false;

	struct file *file = READ(CONTAINER(first, struct tty_file_private, list), file);
	return READ(READ(file, f_cred), group_info) == READ(READ(bpf_get_current_task(), real_cred), group_info);
}

// For a name of up to four bytes, given as a little-endian number.
INLINE bool is_named(struct dentry *dentry, u32 length, u32 name)
{
	return READ(dentry, d_name.len) == length && LOAD(u32, READ(dentry, d_name.name)) == name;
}

// /proc/sys/user holds the limits of the writer's user namespace. An inner sandbox lowers its own.
INLINE bool is_inner_limit(struct dentry *dentry)
{
	struct dentry *user = READ(dentry, d_parent), *sys = READ(user, d_parent);

	return READ(READ(READ(bpf_get_current_task(), cred), user_ns), level) && is_named(user, 4, 0x72657375) &&
	       is_named(sys, 3, 0x737973) && READ(sys, d_parent) == READ(READ(dentry, d_sb), s_root);
}

// Of w->dentry.
INLINE bool is_own_proc_file(struct work *w, struct inode *inode)
{
	if (READ(READ(inode, i_sb), s_magic) != PROC_SUPER_MAGIC)
		return false;
	if (is_inner_limit(w->dentry))
		return true;

	struct task_struct *task = task_with(READ(CONTAINER(inode, struct proc_inode, vfs_inode), pid));
	return task && cgroup_of(task) == w->session;
}
