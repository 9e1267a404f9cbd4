// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Turns a finished file call into an event: what it did, or that it failed as a denial would.
#pragma once
#include "calls.h"
#include "files.h"
#include "lookup.h"

#define AT_SYMLINK_NOFOLLOW 0x100
#define AT_REMOVEDIR 0x200
#define AT_SYMLINK_FOLLOW 0x400
#define PATH_MAX 4096
#define CALLS_IN_FLIGHT 4096
// A rename between two names of one file succeeds and does nothing.
#define SAME_FILE 2

// By thread.
MAP(before, BPF_MAP_TYPE_LRU_HASH, u32, struct before, CALLS_IN_FLIGHT);

INLINE u64 argument(struct work *w, u64 position)
{
	OPAQUE(position);
	return w->arguments[position & 7];
}

INLINE void look_up_argument(struct work *w, u8 descriptor, u8 path, enum lookup_mode mode)
{
	look_up(w, descriptor ? argument(w, descriptor) : AT_FDCWD, argument(w, path), PATH_MAX, mode);
}

INLINE enum lookup_mode leaf_mode(struct work *w, const struct call *call)
{
	return call->nofollow || argument(w, call->flags) & AT_SYMLINK_NOFOLLOW ? LOOKUP_LEAF : LOOKUP_FOLLOW;
}

INLINE bool sets_attribute(const struct call *call)
{
	return call->operation >= OP_CHMOD && call->operation <= OP_UTIMES;
}

INLINE void note_entry(struct work *w, struct entry *entry, u8 descriptor, u8 path)
{
	struct lookup *l = &w->lookup;

	look_up_argument(w, descriptor, path, LOOKUP_PARENT);
	entry->folder = l->result == LOOKUP_NAMED ? l->at.dentry : NULL;
	entry->name_length = l->name_length;
	bpf_probe_read_kernel(entry->name, sizeof(entry->name), l->name);
}

INLINE void look_up_entry(struct work *w, struct entry *entry, u8 descriptor, u8 path, enum lookup_mode mode)
{
	struct lookup *l = &w->lookup;

	if (!entry->folder)
		return look_up_argument(w, descriptor, path, mode);
	l->at.dentry = entry->folder;
	l->name_length = entry->name_length;
	l->mode = LOOKUP_PARENT;
	l->result = LOOKUP_NAMED;
	bpf_probe_read_kernel(l->name, sizeof(entry->name), entry->name);
}

// Of the name that the last lookup ended on.
INLINE struct inode *named_inode(struct work *w)
{
	find_child(w, SCAN_FOR_LEAF);
	return READ(w->lookup.found, d_inode);
}

INLINE void note_before_rename(struct work *w, const struct call *call)
{
	struct before *state = &w->before;
	struct inode *target = NULL;

	note_entry(w, &state->to, call->new_descriptor, call->new_path);
	if (state->to.folder && !(argument(w, call->flags) & (RENAME_NOREPLACE | RENAME_EXCHANGE))) {
		target = named_inode(w);
		state->value = target != NULL;
		state->has_value = w->lookup.found || w->lookup.scanned_all;
	}
	note_entry(w, &state->from, call->descriptor, call->path);
	if (state->from.folder && target && READ(target, i_nlink) > 1 && named_inode(w) == target)
		state->value = SAME_FILE;
}

INLINE void forget_before(struct work *w)
{
	w->before.has_value = false;
	w->before.from.folder = w->before.to.folder = NULL;
}

INLINE void note_before(struct work *w, const struct call *call)
{
	u32 thread = w->event.thread;

	forget_before(w);
	if (call->operation == OP_RENAME) {
		note_before_rename(w, call);
	} else {
		look_up_argument(w, call->descriptor, call->path, leaf_mode(w, call));
		w->before.has_value = w->lookup.result == LOOKUP_FOUND;
		w->before.value = attribute_value(READ(w->lookup.at.dentry, d_inode), call->operation - OP_CHMOD);
	}

	// An update takes the map's locks, so an entry is used again.
	struct before *kept = bpf_map_lookup_elem(&before, &thread);
	if (kept)
		bpf_probe_read_kernel(kept, sizeof(*kept), &w->before);
	else
		bpf_map_update_elem(&before, &thread, &w->before, 0);
}

INLINE void recall_before(struct work *w)
{
	u32 thread = w->event.thread;
	struct before *state = bpf_map_lookup_elem(&before, &thread);

	if (!state)
		return;
	bpf_probe_read_kernel(&w->before, sizeof(w->before), state);
	if (state->has_value)
		remember(w, state->value);
}

// Adds the last lookup to the event. False if it names nothing of the host's.
GLOBAL int add_lookup(struct work *w)
{
	if (!w)
		return false;
	if (w->lookup.result == LOOKUP_UNREADABLE) {
		u64 id = w->session;
		struct session *session = bpf_map_lookup_elem(&sessions, &id);

		if (session && w->result >= 0)
			count_loss(session);
		return false;
	}
	if (w->lookup.result != LOOKUP_UNFINISHED && is_private(READ(w->lookup.at.dentry, d_sb)))
		return false;
	judge_lookup(w);
	return true;
}

INLINE void report_failure(struct work *w, enum action action)
{
	w->event.number = -w->result;
	w->event.verdict &= ~VERDICT_AUDIT;
	emit(w, KIND_FAILED, action);
}

// A change that the rules refuse can still succeed, through a descriptor that was handed in. It is told.
// Global, since its callers' frames are near the 512 bytes that Linux 6.1 allows a whole chain of calls.
GLOBAL int report_change(struct work *w, u32 kind, u32 detail)
{
	if (!w)
		return 0;
	u32 verdict = w->event.verdict;

	if (w->result < 0) {
		report_failure(w, ACTION_WRITE);
		return 0;
	}
	w->event.flags &= ~FLAG_MAY_CREATE;
	if (kind == KIND_WRITE || kind == KIND_ATTR)
		note_other_names(w);
	report_audited(w, ACTION_WRITE);
	if (verdict & VERDICT_RECORD || !(verdict & VERDICT_ALLOW) || w->event.flags & FLAG_UNRESOLVED)
		emit(w, kind, detail);
	return 0;
}

// The opens that change no file, and that only an audit tells of.
INLINE void audit_open(struct work *w, struct file *file, bool writes)
{
	u64 id = w->session;
	struct session *session = bpf_map_lookup_elem(&sessions, &id);
	struct inode *inode = READ(file, f_inode);
	bool is_device = file_type(inode) == S_IFCHR || file_type(inode) == S_IFBLK;
	enum action action = writes || is_device ? ACTION_WRITE : ACTION_READ;

	if (!session || !session->is_audited || is_harmless_device(inode))
		return;
	if (READ(READ(inode, i_sb), s_magic) == DEVPTS_SUPER_MAGIC)
		return;
	w->dentry = READ(file, f_path.dentry);
	judge_dentry(w);
	w->event.verdict = action == ACTION_WRITE ? w->verdicts[ACTION_WRITE] : w->verdicts[ACTION_READ];
	if (w->event.verdict & VERDICT_AUDIT && !is_held_for_writing(w))
		report_audited(w, action);
}

// A read-only mount does not refuse this, so the observer names it as a gap.
INLINE void trace_fifo(struct work *w, struct file *file)
{
	if (!is_against_policy(judge(w, READ(file, f_path.dentry), ACTION_WRITE)) || is_held_for_writing(w))
		return;
	if (w->event.verdict & VERDICT_AUDIT)
		report_audited(w, ACTION_WRITE);
	else
		emit(w, KIND_OPEN, S_IFIFO);
}

INLINE void trace_open(struct work *w, const struct call *call, u64 flags)
{
	bool writes = flags & (O_ACCMODE | O_CREAT | O_TRUNC);

	if (flags & O_PATH)
		return;
	if (w->result < 0) {
		if (flags & O_CREAT)
			w->event.flags |= FLAG_MAY_CREATE;
		look_up_argument(w, call->descriptor, call->path, flags & O_NOFOLLOW ? LOOKUP_LEAF : LOOKUP_FOLLOW);
		if (add_lookup(w))
			report_failure(w, writes ? ACTION_WRITE : ACTION_READ);
		return;
	}

	struct file *file = w->file = file_at(w->result);
	struct inode *inode = READ(file, f_inode);
	struct super_block *filesystem = READ(inode, i_sb);
	bool created = READ(file, f_mode) & FMODE_CREATED;

	if (is_private(filesystem) || READ(filesystem, s_magic) == PROC_SUPER_MAGIC)
		return;
	if (flags & O_ACCMODE && file_type(inode) == S_IFIFO)
		return trace_fifo(w, file);
	if (!writes || !is_named_file(inode))
		return audit_open(w, file, writes);
	if (is_against_policy(judge(w, READ(file, f_path.dentry), ACTION_WRITE)) && is_held_for_writing(w))
		return;
	if (created || flags & O_TRUNC)
		cover_writes(w, inode);
	if (created) {
		w->event.flags |= FLAG_ENTRY;
		report_change(w, KIND_CREATE, S_IFREG);
		return;
	}
	if (flags & O_ACCMODE)
		report_change(w, KIND_OPEN, 0);
	if (flags & O_TRUNC)
		report_change(w, KIND_WRITE, 0);
}

// Calls that make or remove one name.
INLINE void trace_name(struct work *w, const struct call *call, enum kind kind, u32 type)
{
	w->event.flags |= FLAG_ENTRY | (kind == KIND_CREATE ? FLAG_MAY_CREATE : 0);
	look_up_argument(w, call->descriptor, call->path, LOOKUP_PARENT);
	if (add_lookup(w))
		report_change(w, kind, type);
}

// Calls that change the object at a path or behind a descriptor.
INLINE void trace_object(struct work *w, const struct call *call, enum kind kind, u32 detail)
{
	look_up_argument(w, call->descriptor, call->path, leaf_mode(w, call));

	bool found = w->lookup.result == LOOKUP_FOUND;
	struct inode *inode = READ(w->lookup.at.dentry, d_inode);
	bool is_no_file = file_type(inode) == S_IFCHR || READ(READ(inode, i_sb), s_magic) == PROC_SUPER_MAGIC;
	if (found && w->result >= 0 && (!READ(inode, i_nlink) || is_no_file))
		return;
	if (!add_lookup(w))
		return;
	// Cutting an inherited output short is no more than writing to it.
	if (kind == KIND_WRITE && !call->path) {
		if (!(w->event.verdict & VERDICT_ALLOW))
			return;
		w->event.verdict &= ~VERDICT_AUDIT;
	}
	report_change(w, kind, detail);
}

INLINE void trace_pair(struct work *w, const struct call *call, enum kind kind)
{
	u64 flags = argument(w, call->flags);
	enum lookup_mode source = LOOKUP_PARENT;

	if (w->event.was == SAME_FILE)
		return;
	w->event.flags |= FLAG_ENTRY | (kind == KIND_LINK ? FLAG_LINK : 0);
	if (kind == KIND_LINK && flags & AT_SYMLINK_FOLLOW)
		source = LOOKUP_FOLLOW;
	if (kind == KIND_RENAME && flags & RENAME_EXCHANGE)
		w->event.flags |= FLAG_EXCHANGE;
	if (kind == KIND_RENAME && flags & RENAME_NOREPLACE)
		remember(w, false);
	look_up_entry(w, &w->before.from, call->descriptor, call->path, source);
	if (!add_lookup(w))
		return;
	if (w->result >= 0) {
		if (kind == KIND_LINK && w->lookup.result == LOOKUP_FOUND)
			note_if_unlinked(w);
		if (w->guarded || !(w->event.verdict & VERDICT_ALLOW))
			w->event.flags |= FLAG_GUARDED;
		report_audited(w, ACTION_WRITE);
	}
	look_up_entry(w, &w->before.to, call->new_descriptor, call->new_path, LOOKUP_PARENT);
	if (add_lookup(w))
		report_change(w, kind, 0);
}

// After an exec, the name of a script is gone. The observer asks the policy about it and its interpreters.
INLINE void audit_program(struct work *w, const struct call *call)
{
	look_up_argument(w, call->descriptor, call->path, leaf_mode(w, call));
	if (w->lookup.result != LOOKUP_FOUND)
		return;
	judge_lookup(w);
	w->event.verdict = VERDICT_AUDIT;
	emit(w, KIND_FAILED, ACTION_EXEC);
}

// Of a program. Or a look at a file in a hidden home, after which a tool may give up with no open.
INLINE void trace_refused_use(struct work *w, const struct call *call)
{
	if (call->operation == OP_LOOK)
		w->event.flags |= FLAG_LOOK;
	look_up_argument(w, call->descriptor, call->path, leaf_mode(w, call));
	if (add_lookup(w))
		report_failure(w, call->operation == OP_LOOK ? ACTION_READ : ACTION_EXEC);
}
