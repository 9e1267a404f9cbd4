// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Every way to change a file, and reads. The inode hooks run after the ordinary permission check, so
// a denial here is Fumehood's alone; and they also see what an overlay does to its upper layer.
#pragma once
#include "lsm_exempt.h"
#include "lsm_outcomes.h"
#include "reads.h"

#define MAY_WRITE 2
#define ATTR_MODE 0x1
#define ATTR_OWNER 0x6
#define ATTR_SIZE 0x8
#define ATTR_TIMES 0x30
#define ATTR_FORCE 0x200
#define ATTR_TOUCH 0x20000

#define FILE_MEMBERS_ONLY(member, dentry)                                  \
	MEMBERS_ONLY(member);                                              \
	if (is_private(READ(dentry, d_sb)) || is_repeated_by_kernel())     \
		return 0

// A hook whose second argument is the dentry to decide on.
#define DENTRY_HOOK(name, decision)                                 \
	SEC("lsm/" #name)                                           \
	int name(u64 *context)                                      \
	{                                                           \
		struct dentry *dentry = ARGUMENT(struct dentry, 1); \
		FILE_MEMBERS_ONLY(member, dentry);                  \
		return DECIDE(member, decision);                    \
	}

INLINE void record(struct work *w, enum kind kind, u32 detail)
{
	if (kind == KIND_WRITE || kind == KIND_ATTR)
		note_other_names(w);
	if (w->event.verdict & VERDICT_RECORD)
		emit(w, kind, detail);
}

INLINE int deny_shedding(struct work *w)
{
	w->event.flags |= FLAG_GUARDED;
	return deny(w, ACTION_WRITE);
}

// A link at a name that a rule depends on would redirect the rule, and so could a folder that is moved.
// "type" is that of the entry which comes or goes, or zero if that cannot matter.
INLINE int require_entry(struct work *w, struct dentry *dentry, u32 type)
{
	w->event.flags |= FLAG_ENTRY;
	if (require(w, dentry, ACTION_WRITE))
		return -EACCES;
	if ((w->guarded && (type == S_IFLNK || type == S_IFDIR)) || (w->waypoint && type == S_IFLNK))
		return deny_shedding(w);
	return 0;
}

// An open with O_CREAT asks before it has looked for the file, and ignores a refusal if it finds one.
// So file_open records what was created, and the observer drops a denial of a file that exists.
INLINE int create(struct work *w, struct dentry *dentry, u32 type)
{
	bool is_opening = READ(bpf_get_current_task(), nameidata);

	if (READ(READ(dentry, d_sb), s_magic) == PROC_SUPER_MAGIC)
		return 0;
	if (is_opening)
		w->event.flags |= FLAG_MAY_CREATE;
	if (require_entry(w, dentry, type == S_IFLNK ? S_IFLNK : 0))
		return -EACCES;
	if (!is_opening)
		record(w, KIND_CREATE, type);
	return 0;
}

DENTRY_HOOK(inode_create, create(w, dentry, S_IFREG))
DENTRY_HOOK(inode_mkdir, create(w, dentry, S_IFDIR))
DENTRY_HOOK(inode_symlink, create(w, dentry, S_IFLNK))
DENTRY_HOOK(inode_mknod, create(w, dentry, context[2] & S_IFMT))

INLINE int delete(struct work *w, struct dentry *dentry, u32 type)
{
	if (require_entry(w, dentry, 0))
		return -EACCES;
	if (type == S_IFDIR)
		await_outcome(w, NULL, dentry);
	record(w, KIND_DELETE, type);
	return 0;
}

DENTRY_HOOK(inode_unlink, delete(w, dentry, 0))
DENTRY_HOOK(inode_rmdir, delete(w, dentry, S_IFDIR))

// A link needs the right to write its source too: it changes the link count and opens a second door.
INLINE int relate(struct work *w, struct dentry *from, struct dentry *to, enum kind kind)
{
	u16 type = file_type(READ(from, d_inode));

	if (kind == KIND_LINK)
		w->event.flags |= FLAG_LINK;
	// Tools that link to save space, as git and uv do, copy instead when told EXDEV.
	if (require_entry(w, from, type))
		return kind == KIND_LINK ? -EXDEV : -EACCES;
	if (kind == KIND_LINK)
		note_if_unlinked(w);

	u32 source = w->event.verdict, run = w->verdicts[ACTION_EXEC], reach = w->verdicts[ACTION_CONNECT];
	u64 outlook = w->outlook;
	if (require_entry(w, to, type))
		return -EACCES;
	// A denied program or socket would be free under its new name.
	if (((run & ~w->verdicts[ACTION_EXEC]) | (reach & ~w->verdicts[ACTION_CONNECT])) & VERDICT_EXPLICIT)
		return deny_shedding(w);
	// The private temporary folder is not recorded, so it acts as another filesystem: callers copy.
	if ((source ^ w->event.verdict) & VERDICT_RECORD)
		return -EXDEV;
	// A glob would match other files beneath the folder's new name. Told so, mv copies each by itself.
	if (type == S_IFDIR && outlook != w->outlook) {
		deny_shedding(w);
		return -EXDEV;
	}
	if (kind == KIND_RENAME) {
		await_outcome(w, from, to);
		remember(w, READ(to, d_inode) != NULL);
	}
	record(w, kind, type);
	return 0;
}

SEC("lsm/inode_link")
int inode_link(u64 *context)
{
	struct dentry *from = ARGUMENT(struct dentry, 0), *to = ARGUMENT(struct dentry, 2);
	FILE_MEMBERS_ONLY(member, to);
	return DECIDE(member, relate(w, from, to, KIND_LINK));
}

SEC("lsm/inode_rename")
int inode_rename(u64 *context)
{
	struct dentry *from = ARGUMENT(struct dentry, 1), *to = ARGUMENT(struct dentry, 3);
	FILE_MEMBERS_ONLY(member, to);
	return DECIDE(member, relate(w, from, to, KIND_RENAME));
}

INLINE int open_device(struct work *w, struct dentry *dentry)
{
	if (is_own_terminal(dentry))
		return 0;
	// Even a read-only descriptor takes ioctls, and a disk holds every file.
	u32 verdict = judge(w, dentry, ACTION_WRITE);
	if ((verdict & VERDICT_ALLOW && verdict & VERDICT_DEVICE) || is_held_for_writing(w))
		return 0;
	// For uid 0 that is tampering, which no audit lets pass.
	if (verdict & VERDICT_AUDIT && READ(READ(bpf_get_current_task(), cred), fsuid.val))
		return obey_verdict(w, ACTION_WRITE);
	return deny(w, ACTION_WRITE);
}

INLINE bool is_inner_overlay(struct super_block *filesystem)
{
	return READ(filesystem, s_magic) == OVERLAYFS_SUPER_MAGIC && READ(READ(filesystem, s_user_ns), level);
}

INLINE int open_file(struct work *w, struct file *file)
{
	struct dentry *dentry = READ(file, f_path.dentry);
	struct inode *inode = READ(file, f_inode);
	u32 mode = READ(file, f_mode);
	u16 type = file_type(inode);

	w->file = file;
	if (type == S_IFCHR || type == S_IFBLK)
		return open_device(w, dentry);
	// An overlay that the session mounted would show any file under a name that no rule knows. What
	// was attached may be a rootless container, whose root is one.
	if (is_inner_overlay(READ(dentry, d_sb)) && (!w->follow || w->follow & FOLLOW_OWNED)) {
		judge(w, dentry, ACTION_WRITE);
		return deny(w, ACTION_WRITE);
	}
	// O_TRUNC on a read-only open comes back as inode_setattr.
	if (!(mode & FMODE_WRITE) && !(mode & FMODE_CREATED)) {
		u32 verdict = judge(w, dentry, ACTION_READ);

		if (type == S_IFDIR && w->listable && verdict && !(verdict & VERDICT_EXPLICIT))
			return 0;
		return obey_verdict(w, ACTION_READ);
	}
	if (is_against_policy(judge(w, dentry, ACTION_WRITE))) {
		if (is_own_proc_file(w, inode) || is_held_for_writing(w))
			return 0;
		if (mode & FMODE_CREATED)
			w->event.flags |= FLAG_ENTRY;
		if (obey_verdict(w, ACTION_WRITE))
			return -EACCES;
	}
	if (!is_named_file(inode))
		return 0;
	if (mode & FMODE_CREATED)
		cover_writes(w, inode);
	record(w, mode & FMODE_CREATED ? KIND_CREATE : KIND_OPEN, S_IFREG);
	return 0;
}

// Nearly all opens are reads that no rule could refuse. Their names tell that, with no path built.
GLOBAL int has_only_free_names(u64 tables, u64 dentry_address)
{
	void *table = bpf_map_lookup_elem(&rules, &tables);
	struct cell *cell = table ? one_cell(table, 0) : NULL;
	struct dentry *dentry = (void *)dentry_address;

	if (!cell)
		return false;
	u64 free = (u64)cell->verdicts[3] << 32 | cell->verdicts[2];
#pragma nounroll
	for (int depth = 0; depth < MOST_NAMES_TESTED; depth++) {
		struct dentry *parent = READ(dentry, d_parent);

		if (parent == dentry)
			return free != 0;

		u32 length = READ(dentry, d_name.len);
		u32 start = LOAD(u32, READ(dentry, d_name.name));

		if (length < sizeof(u32))
			start &= (1U << 8 * length) - 1;
		if (!(free >> ((start + length) * (u32)NAME_FACTOR >> 26) & 1))
			return false;
		dentry = parent;
	}
	return false;
}

INLINE bool is_free_read(struct member *member, struct file *file)
{
	struct dentry *dentry = READ(file, f_path.dentry);
	u16 type = file_type(READ(file, f_inode));

	if (READ(file, f_mode) & (FMODE_WRITE | FMODE_CREATED) || type == S_IFCHR || type == S_IFBLK)
		return false;
	return !is_inner_overlay(READ(dentry, d_sb)) && has_only_free_names(tables_of(member), (u64)dentry);
}

SEC("lsm/file_open")
int file_open(u64 *context)
{
	struct file *file = ARGUMENT(struct file, 0);
	FILE_MEMBERS_ONLY(member, READ(file, f_path.dentry));
	if (is_harmless_device(READ(file, f_inode)))
		return 0;

	int error = is_free_read(&member, file) ? 0 : DECIDE(member, open_file(w, file));
	// The kernel's own open of a program is told as an exec.
	if (!error && !(READ(file, f_flags) & FMODE_EXEC))
		record_read(&member, file);
	return refusal(error);
}

// Only records: the right to write was judged at the open.
SEC("lsm/file_permission")
int file_permission(u64 *context)
{
	MEMBERS_ONLY(member);
	if (context[1] & MAY_WRITE && !is_repeated_by_kernel())
		record_content(&member, ARGUMENT(struct file, 0), KIND_WRITE);
	return 0;
}

INLINE void record_attribute(struct work *w, struct inode *inode, enum attribute attribute)
{
	remember(w, attribute_value(inode, attribute));
	record(w, KIND_ATTR, attribute);
}

INLINE int set_attributes(struct work *w, struct dentry *dentry, u32 changes)
{
	struct inode *inode = READ(dentry, d_inode);

	if (is_own_terminal(dentry))
		return 0;
	if (is_harmless_device(inode) && !(changes & (ATTR_MODE | ATTR_OWNER)))
		return 0;
	w->file = NULL;
	if (!(judge(w, dentry, ACTION_WRITE) & VERDICT_ALLOW)) {
		// The kernel itself clears a set-user-ID bit on a write, with ATTR_FORCE.
		bool by_writing = changes & (ATTR_SIZE | ATTR_FORCE);

		if (by_writing && (is_own_proc_file(w, inode) || is_held_for_writing(w)))
			return 0;
		// This hook alone comes before the ordinary check, which only the file's owner would pass.
		bool is_owner = READ(inode, i_uid.val) == READ(READ(bpf_get_current_task(), cred), fsuid.val);
		return is_owner || by_writing || changes & ATTR_TOUCH ? deny(w, ACTION_WRITE) : -EPERM;
	}
	if (!READ(inode, i_nlink))
		return 0;
	if (w->event.verdict & VERDICT_AUDIT && !(changes & (ATTR_SIZE | ATTR_FORCE) && is_held_for_writing(w)))
		report_audited(w, ACTION_WRITE);
	if (changes & ATTR_SIZE) {
		cover_writes(w, inode);
		record(w, KIND_WRITE, 0);
		return 0;
	}
	if (changes & ATTR_MODE)
		record_attribute(w, inode, ATTRIBUTE_MODE);
	if (changes & ATTR_OWNER)
		record_attribute(w, inode, ATTRIBUTE_OWNER);
	if (changes & ATTR_TIMES)
		record_attribute(w, inode, ATTRIBUTE_TIMES);
	return 0;
}

// The loader keeps the form that has as many arguments as this kernel's hook.
#define SETATTR_HOOK(arguments)                                                            \
	SEC("lsm/inode_setattr")                                                           \
	int inode_setattr_of_##arguments(u64 *context)                                     \
	{                                                                                  \
		struct dentry *dentry = ARGUMENT(struct dentry, arguments - 2);            \
		FILE_MEMBERS_ONLY(member, dentry);                                         \
		u32 changes = READ(ARGUMENT(struct iattr, arguments - 1), ia_valid);       \
		return DECIDE(member, set_attributes(w, dentry, changes));                 \
	}

SETATTR_HOOK(2)
SETATTR_HOOK(3)

INLINE int set_extended(struct work *w, struct dentry *dentry)
{
	struct inode *inode = READ(dentry, d_inode);

	if (require(w, dentry, ACTION_WRITE))
		return -EACCES;
	if (READ(inode, i_nlink))
		record_attribute(w, inode, ATTRIBUTE_EXTENDED);
	return 0;
}

DENTRY_HOOK(inode_setxattr, set_extended(w, dentry))
DENTRY_HOOK(inode_removexattr, set_extended(w, dentry))
// Before 6.2 these two do not exist, and an ACL passes the hooks above.
DENTRY_HOOK(inode_set_acl, set_extended(w, dentry))
DENTRY_HOOK(inode_remove_acl, set_extended(w, dentry))
