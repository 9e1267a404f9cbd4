// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What both back ends know about files: which need no rule, and how a use of one is recorded.
#pragma once
#include "paths.h"

#define HELD_DESCRIPTORS 1024
#define DEVICE(major, minor) ((major) << 20 | (minor))

// Pipes, sockets and memory files, and what an inner sandbox mounted for itself: none is the host's.
INLINE bool is_private(struct super_block *filesystem)
{
	struct task_struct *task = bpf_get_current_task();
	unsigned long magic = READ(filesystem, s_magic);

	if (READ(filesystem, s_flags) & SB_NOUSER)
		return true;
	// Each session has an IPC namespace of its own.
	if (magic == MQUEUE_MAGIC)
		return filesystem == READ(READ(READ(READ(task, nsproxy), ipc_ns), mq_mnt), mnt_sb);
	if (!READ(READ(filesystem, s_user_ns), level) || !READ(READ(READ(task, real_cred), user_ns), level))
		return false;
	return magic == TMPFS_MAGIC || magic == RAMFS_MAGIC || magic == DEVPTS_SUPER_MAGIC;
}

// null, zero, full, random, urandom, tty and ptmx.
INLINE bool is_harmless_device(struct inode *inode)
{
	u32 device = READ(inode, i_rdev);

	return file_type(inode) == S_IFCHR &&
	       (device == DEVICE(1, 3) || device == DEVICE(1, 5) || device == DEVICE(1, 7) ||
		device == DEVICE(1, 8) || device == DEVICE(1, 9) || device == DEVICE(5, 0) ||
		device == DEVICE(5, 2));
}

static long find_writer(u32 descriptor, struct loop *loop)
{
	struct work *w = loop->w;
	struct file *file = file_at(descriptor);

	if (!file || file == w->file || !(READ(file, f_mode) & FMODE_WRITE))
		return LOOP_ON;
	if (READ(file, f_inode) != READ(w->dentry, d_inode))
		return LOOP_ON;
	w->held = true;
	return LOOP_DONE;
}

// Whether the process can already write w->dentry through a descriptor other than w->file.
// Opening it again, as ">/dev/stderr" does, then gains nothing.
GLOBAL int is_held_for_writing(struct work *w)
{
	if (!w)
		return false;
	struct loop loop = { w };

	w->held = false;
	bpf_loop(HELD_DESCRIPTORS, find_writer, &loop, 0);
	return w->held;
}

INLINE u64 identity(struct inode *inode)
{
	return mix(mix((u64)inode, READ(inode, i_ino)), READ(inode, i_generation));
}

// The event in hand says that this program changed the content, so its writes need no more.
INLINE void cover_writes(struct work *w, struct inode *inode)
{
	first_time(w->session, w->event.actor, identity(inode));
}

INLINE bool is_named_file(struct inode *inode)
{
	return file_type(inode) == S_IFREG && READ(inode, i_nlink);
}

INLINE u64 attribute_value(struct inode *inode, enum attribute attribute)
{
	if (attribute == ATTRIBUTE_MODE)
		return READ(inode, i_mode) & ~S_IFMT;
	if (attribute == ATTRIBUTE_OWNER)
		return (u64)READ(inode, i_uid.val) << 32 | READ(inode, i_gid.val);
	return attribute == ATTRIBUTE_TIMES ? mtime_of(inode) : ctime_of(inode);
}

INLINE void remember(struct work *w, u64 value)
{
	w->event.was = value;
	w->event.flags |= FLAG_WAS_KNOWN;
}

// A descriptor can outlive its name, and one from O_TMPFILE has only a made-up one.
INLINE void note_if_unlinked(struct work *w)
{
	if (!READ(w->dentry, d_hash.pprev) && READ(w->dentry, d_parent) != w->dentry)
		w->event.flags |= FLAG_UNLINKED;
}

// For a change to w->dentry in place.
INLINE void note_other_names(struct work *w)
{
	struct inode *inode = READ(w->dentry, d_inode);

	if (file_type(inode) != S_IFREG)
		return;
	note_if_unlinked(w);
	if (READ(inode, i_nlink) > 1 || w->event.flags & FLAG_UNLINKED) {
		w->event.flags |= FLAG_SHARED;
		w->event.number = READ(inode, i_ino);
	}
}

// Records a program's first write to a file, or its first shared mapping of one.
INLINE void record_content(struct member *member, struct file *file, enum kind kind)
{
	struct inode *inode = READ(file, f_inode);

	if (!is_named_file(inode) || !(READ(file, f_mode) & FMODE_WRITE))
		return;
	if (READ(READ(inode, i_sb), s_magic) == PROC_SUPER_MAGIC)
		return;
	if (!first_time(member->id, current_actor(member), identity(inode) + (kind == KIND_MAP)))
		return;

	struct work *w = begin(member);
	if (!w)
		return;
	if (judge(w, READ(file, f_path.dentry), ACTION_WRITE) & VERDICT_RECORD) {
		if (kind == KIND_MAP) {
			remember(w, mtime_of(inode));
			if (READ(w->filesystem, s_magic) == TMPFS_MAGIC)
				w->event.flags |= FLAG_UNTIMED;
		}
		note_other_names(w);
		emit(w, kind, 0);
	}
	finish(w);
}
