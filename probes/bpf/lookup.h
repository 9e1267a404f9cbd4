// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Follows a system call's path through the kernel's dentry cache, as the call itself does.
//
// A tracepoint gets only the caller's spelling. Resolved later in user space, it would mean whatever the
// links had become by then. What the cache cannot resolve is passed on as FLAG_UNRESOLVED.
#pragma once
#include "paths.h"

#define AT_FDCWD -100
#define MAX_LINKS 40
#define MAX_MOUNTS_SCANNED 4096
#define REMEMBERED_CHILDREN 65536
// The cache's hash table is out of reach, so a name is found by scanning its folder, newest first.
#define SCAN_FOR_FOLDER 65536
#define SCAN_FOR_LEAF 8192
#define SCAN_WHEN_CROWDED 256

enum lookup_mode {
	LOOKUP_PARENT, // the last name is taken as it is
	LOOKUP_LEAF,
	LOOKUP_FOLLOW,
};

enum lookup_result {
	LOOKUP_UNFINISHED, // `name` and the rest of `text` remain below `at`
	LOOKUP_FOUND, // `at` is the object
	LOOKUP_NAMED, // `at` is the folder, and `name` was not looked up or is not there
	LOOKUP_CROWDED, // as LOOKUP_NAMED, but the folder is too large to tell whether the name is there
	LOOKUP_UNREADABLE,
};

// Hints only: each entry is checked against the dentry before it is believed.
MAP(children, BPF_MAP_TYPE_ARRAY, u32, u64, REMEMBERED_CHILDREN);

INLINE u64 *hint_for(u64 hash)
{
	u32 index = hash % REMEMBERED_CHILDREN;

	return bpf_map_lookup_elem(&children, &index);
}

// A name's two ends are enough for a hint, and take no loop.
INLINE u64 child_hash(struct dentry *folder, u64 length, u64 start, u64 end)
{
	if (length < sizeof(u64))
		start = end = start & ((1ULL << 8 * length) - 1);
	return mix(mix(mix(length, start), end), (u64)folder);
}

INLINE u64 last_word_at(u64 length)
{
	u64 offset = length < sizeof(u64) ? 0 : length - sizeof(u64);

	OPAQUE(offset);
	return offset & MAX_NAME;
}

// A program opens a file before it saves over it. This finds it then, however crowded its folder.
INLINE void remember_child(struct dentry *dentry)
{
	const unsigned char *name = READ(dentry, d_name.name);
	u64 length = READ(dentry, d_name.len);
	u64 start = LOAD(u64, name), end = LOAD(u64, name + last_word_at(length));
	u64 *hint = hint_for(child_hash(READ(dentry, d_parent), length, start, end));

	if (hint)
		*hint = (u64)dentry;
}

INLINE char *text_at(struct lookup *l, u64 position)
{
	OPAQUE(position);
	return l->text + (position & TEXT_END);
}

INLINE u64 name_length(struct lookup *l)
{
	u64 length = l->name_length;

	OPAQUE(length);
	return length & MAX_NAME;
}

// Of the name in hand and the other one, which is as long.
INLINE bool is_same_name(struct lookup *l)
{
	u64 length = name_length(l);

	*(u64 *)(l->other + length) = *(u64 *)(l->name + length) = 0;
	for (u32 offset = 0; offset <= MAX_NAME && offset < l->name_length; offset += sizeof(u64))
		if (*(u64 *)(l->name + offset) != *(volatile u64 *)(l->other + offset))
			return false;
	return true;
}

// Whether lookup.found is the live child of lookup.at with the name in hand.
GLOBAL int is_wanted_child(struct work *w)
{
	if (!w)
		return false;
	struct lookup *l = &w->lookup;
	struct dentry *child = l->found;
	u64 length = name_length(l);

	if (READ(child, d_name.len) != length)
		return false;
	bpf_probe_read_kernel(l->other, length, READ(child, d_name.name));
	return is_same_name(l) && READ(child, d_parent) == l->at.dentry && READ(child, d_hash.pprev);
}

static long scan_child(u32 round, struct loop *loop)
{
	struct lookup *l = &loop->w->lookup;

	l->node = LOAD(void *, l->node);
	if (!l->node || l->node == children_of(l->at.dentry)) {
		l->found = NULL;
		l->scanned_all = true;
		return LOOP_DONE;
	}
	l->found = child_at(l->node);
	if (is_wanted_child(loop->w))
		return LOOP_DONE;
	l->found = NULL;
	return LOOP_ON;
}

// Sets lookup.found, or lookup.scanned_all if the name is not in the cache, or neither.
GLOBAL int find_child(struct work *w, u32 limit)
{
	if (!w)
		return 0;
	struct lookup *l = &w->lookup;
	struct loop loop = { w };
	u64 length = name_length(l);
	u64 hash = child_hash(l->at.dentry, length, *(u64 *)l->name, *(u64 *)(l->name + last_word_at(length)));
	u64 *hint = hint_for(hash);
	// A scan that gave up is not repeated in full: for a leaf, not anywhere in that folder.
	u64 hopeless = mix(limit == SCAN_FOR_LEAF ? 0 : hash, (u64)l->at.dentry);
	u64 *gave_up = hint_for(hopeless);

	if (!hint || !gave_up)
		return 0;
	l->scanned_all = false;
	l->found = (struct dentry *)*hint;
	if (is_wanted_child(w))
		return 0;
	l->node = children_of(l->at.dentry);
	bpf_loop(*gave_up == hopeless ? SCAN_WHEN_CROWDED : limit, scan_child, &loop, 0);
	if (l->found)
		*hint = (u64)l->found;
	else if (!l->scanned_all)
		*gave_up = hopeless;
	return 0;
}

static long scan_mount(u32 round, struct loop *loop)
{
	struct lookup *l = &loop->w->lookup;

	l->node = LOAD(void *, l->node);
	if (!l->node || l->node == &l->at.mount->mnt_mounts)
		return LOOP_DONE;

	struct mount *mount = CONTAINER(l->node, struct mount, mnt_child);
	if (READ(mount, mnt_mountpoint) == l->at.dentry) {
		// Another mount may lie on top of this one, so the scan goes on among its children.
		l->at = (struct place){ mount, READ(mount, mnt.mnt_root) };
		l->node = &mount->mnt_mounts;
		return is_mount_point(l->at.dentry) ? LOOP_ON : LOOP_DONE;
	}
	return LOOP_ON;
}

GLOBAL int enter_mounts(struct work *w)
{
	if (!w)
		return 0;
	struct loop loop = { w };

	w->lookup.node = &w->lookup.at.mount->mnt_mounts;
	if (is_mount_point(w->lookup.at.dentry))
		bpf_loop(MAX_MOUNTS_SCANNED, scan_mount, &loop, 0);
	return 0;
}

static long leave_mount(u32 round, struct loop *loop)
{
	struct lookup *l = &loop->w->lookup;
	struct mount *mount = l->at.mount;

	if (mount == l->root.mount && l->at.dentry == l->root.dentry)
		return LOOP_DONE;
	if (l->at.dentry != READ(mount, mnt.mnt_root)) {
		l->at.dentry = READ(l->at.dentry, d_parent);
		return LOOP_DONE;
	}
	l->at = (struct place){ READ(mount, mnt_parent), READ(mount, mnt_mountpoint) };
	return l->at.mount == mount ? LOOP_DONE : LOOP_ON;
}

GLOBAL int go_up(struct work *w)
{
	struct loop loop = { w };

	if (w)
		bpf_loop(MAX_MOUNTS_SCANNED, leave_mount, &loop, 0);
	return enter_mounts(w);
}

INLINE struct place place_of(struct path *path)
{
	return (struct place){ CONTAINER(READ(path, mnt), struct mount, mnt), READ(path, dentry) };
}

INLINE bool name_is(struct lookup *l, u32 word, u32 length)
{
	return l->name_length == length && (*(u32 *)l->name & (u32)((1ULL << 8 * length) - 1)) == word;
}

#define WORD(a, b, c, d) ((a) | (b) << 8 | (c) << 16 | (d) << 24)

// /proc/self/{fd/N,cwd,root} are links with no text. libc uses the first for chmod and xattrs.
GLOBAL int jump_from_proc_self(struct work *w)
{
	if (!w)
		return false;
	struct lookup *l = &w->lookup;
	struct fs_struct *fs = READ(bpf_get_current_task(), fs);
	char *rest = text_at(l, l->position);
	u32 word = *(u32 *)rest, used = 3, descriptor = 0;

	if ((word & 0xffffff) == WORD('c', 'w', 'd', 0)) {
		l->at = place_of(&fs->pwd);
	} else if (word == WORD('r', 'o', 'o', 't')) {
		l->at = l->root;
		used = 4;
	} else if ((word & 0xffffff) == WORD('f', 'd', '/', 0)) {
		for (; used < 10 && rest[used] >= '0' && rest[used] <= '9'; used++)
			descriptor = descriptor * 10 + rest[used] - '0';
		w->file = file_at(descriptor);
		if (used == 3 || !w->file)
			return false;
		l->at = place_of(&w->file->f_path);
	} else {
		return false;
	}
	l->position += used;
	return true;
}

// Puts a link's text in front of what remains. Long links, and all on some filesystems, are not in memory.
GLOBAL int follow_link(struct work *w)
{
	if (!w)
		return false;
	struct lookup *l = &w->lookup;
	char *link = READ(READ(l->found, d_inode), i_link);
	s64 size = bpf_probe_read_kernel_str(l->other, MAX_NAME + 1, link);

	if (size <= 1 || size > MAX_NAME || size > l->position || ++l->links > MAX_LINKS)
		return false;
	l->position -= size;

	char *to = text_at(l, l->position);
	OPAQUE(size);
	size = (size - 1) & MAX_NAME;
	bpf_probe_read_kernel(to, size, l->other);
	to[size] = '/';
	if (l->other[0] == '/')
		l->at = l->root;
	return true;
}

// Takes the name in hand. False ends the lookup, with its result set.
GLOBAL int step(struct work *w, u32 last)
{
	if (!w)
		return false;
	struct lookup *l = &w->lookup;

	if (name_is(l, WORD('.', 0, 0, 0), 1))
		return true;
	if (name_is(l, WORD('.', '.', 0, 0), 2))
		return go_up(w), true;
	if (last && l->mode == LOOKUP_PARENT)
		return l->result = LOOKUP_NAMED, false;
	if (name_is(l, WORD('s', 'e', 'l', 'f'), 4) && READ(READ(l->at.dentry, d_sb), s_magic) == PROC_SUPER_MAGIC)
		return jump_from_proc_self(w);

	find_child(w, last ? SCAN_FOR_LEAF : SCAN_FOR_FOLDER);
	struct inode *inode = READ(l->found, d_inode);
	if (!inode) {
		if (last)
			l->result = l->found || l->scanned_all ? LOOKUP_NAMED : LOOKUP_CROWDED;
		return false;
	}
	if (file_type(inode) == S_IFLNK && (!last || l->mode == LOOKUP_FOLLOW))
		return follow_link(w);
	l->at.dentry = l->found;
	return enter_mounts(w), true;
}

// How many of a word's bytes come before a slash or a NUL.
INLINE u32 bytes_of_name(u64 word)
{
	const u64 ones = 0x0101010101010101, tops = ones << 7;
	u64 slashes = word ^ ones * '/';
	u64 ends = (((word - ones) & ~word) | ((slashes - ones) & ~slashes)) & tops;
	u64 before_first = ~ends & (ends - 1) & tops;

	return (before_first >> 7) * ones >> 56;
}

static long read_text(u32 round, struct loop *loop)
{
	struct lookup *l = &loop->w->lookup;
	char byte = *text_at(l, l->position);

	if (byte == '/') {
		l->name_closed = l->name_length;
	} else if (!byte && !l->name_length) {
		l->result = LOOKUP_FOUND;
		return LOOP_DONE;
	} else if (!byte || l->name_closed) {
		if (!step(loop->w, !byte))
			return LOOP_DONE;
		l->name_length = l->name_closed = 0;
		return LOOP_ON;
	} else if (l->name_length < MAX_NAME - sizeof(u64)) {
		u64 word = *(u64 *)text_at(l, l->position);
		u32 taken = bytes_of_name(word);

		*(u64 *)(l->name + name_length(l)) = word;
		l->name_length += taken;
		l->position += taken - 1;
	} else if (l->name_length < MAX_NAME) {
		l->name[name_length(l)] = byte;
		l->name_length++;
	}
	l->position++;
	return LOOP_ON;
}

#define TEXT_START (TEXT_END / 2)

// Looks up the text at TEXT_START, from a descriptor or AT_FDCWD. An empty one means the descriptor itself.
INLINE void look_up_text(struct work *w, int descriptor, u32 mode)
{
	struct lookup *l = &w->lookup;
	struct loop loop = { w };
	struct fs_struct *fs = READ(bpf_get_current_task(), fs);

	l->name_length = l->name_closed = l->links = 0;
	l->mode = mode;
	l->position = TEXT_START;
	l->at = l->root = place_of(&fs->root);
	if (l->text[TEXT_START] != '/') {
		struct file *file = file_at(descriptor);

		if (descriptor != AT_FDCWD && !file)
			return;
		l->at = place_of(descriptor == AT_FDCWD ? &fs->pwd : &file->f_path);
	}
	l->result = LOOKUP_UNFINISHED;
	bpf_loop(4 * TEXT_END, read_text, &loop, 0);
}

// Looks up the caller's string, of at most `size` bytes with its NUL. No string is as an empty one.
GLOBAL int look_up(struct work *w, int descriptor, u64 string, u32 size, u32 mode)
{
	if (!w)
		return 0;
	char *text = w->lookup.text + TEXT_START;
	u64 bounded = size - 1;

	w->lookup.result = LOOKUP_UNREADABLE;
	*text = 0;
	OPAQUE(bounded);
	if (!string || bpf_probe_read_user_str(text, (bounded & 4095) + 1, (void *)string) >= 0)
		look_up_text(w, descriptor, mode);
	return 0;
}

// Adds what the last lookup found to the event.
GLOBAL int judge_lookup(struct work *w)
{
	if (!w)
		return 0;
	struct lookup *l = &w->lookup;

	if (l->result == LOOKUP_UNFINISHED && *text_at(l, l->position)) {
		char *rest = text_at(l, l->position);
		// The space for arguments is free here, and the copy gives the length.
		u64 length = bpf_probe_read_kernel_str(w->buffer + EVENT_TOP, TEXT_END, rest) - 1;

		OPAQUE(length);
		length &= TEXT_END;
		bpf_probe_read_kernel(prepend(w, length), length, w->buffer + EVENT_TOP);
		*prepend(w, 1) = '/';
	}
	if (l->result != LOOKUP_FOUND) {
		u64 length = name_length(l);

		bpf_probe_read_kernel(prepend(w, length), length, l->name);
		*prepend(w, 1) = '/';
	}
	if (l->result == LOOKUP_UNFINISHED || (l->result == LOOKUP_CROWDED && l->mode == LOOKUP_FOLLOW))
		w->event.flags |= FLAG_UNRESOLVED | (l->mode == LOOKUP_FOLLOW ? FLAG_FOLLOW : 0);
	judge(w, l->at.dentry, ACTION_WRITE);
	return 0;
}
