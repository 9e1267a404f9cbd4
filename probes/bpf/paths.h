// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Names an object by its filesystem and its path there, and finds the rules that cover it.
// Mounts play no part, so no symlink, bind mount or inner namespace can change the answer.
#pragma once
#include "session.h"

// A longer path keeps its top, which is all that a rule without a glob can match.
#define MAX_PATH 16000
#define MAX_DEPTH (1 << 16)
// A call costs more than a step, most of all where the CPU's returns are guarded.
#define BYTES_A_ROUND 8
#define SHORT_NAME 32

// Callbacks get the workspace by way of the stack, as bpf_loop requires.
struct loop {
	struct work *w;
	void *table;
};

// A short name is copied by words, from its end. The last word spills into the room that is not yet in use.
INLINE void prepend_name(struct work *w, const unsigned char *name, u64 length)
{
	u64 end = w->cursor;
	char *to = prepend(w, length + 1);

	OPAQUE(length);
	if (HAS_DIRECT_LOADS && length <= SHORT_NAME) {
		for (u64 done = 0; done < SHORT_NAME && done < length; done += sizeof(u64)) {
			u64 offset = end - done - sizeof(u64);

			OPAQUE(offset);
			*(u64 *)(w->buffer + (offset & (EVENT_TOP - 1))) = LOAD(u64, name + length - done - sizeof(u64));
		}
	} else {
		bpf_probe_read_kernel(to + 1, length & MAX_NAME, name);
	}
	*to = '/';
}

static long climb(u32 round, struct loop *loop)
{
	struct work *w = loop->w;
	struct dentry *dentry = w->climbing;
	struct dentry *parent = READ(dentry, d_parent);

	if (parent == dentry) {
		w->at_top = true;
		return LOOP_DONE;
	}
	w->climbing = parent;

	u64 length = READ(dentry, d_name.len);
	if (length > MAX_NAME)
		length = MAX_NAME;
	w->total += length + 1;
	if (w->total <= w->skip || w->total - w->skip > MAX_PATH)
		return LOOP_ON;
	if (w->length + length + 1 > MAX_PATH + MAX_NAME + 1)
		return LOOP_DONE;

	prepend_name(w, READ(dentry, d_name.name), length);
	return LOOP_ON;
}

INLINE void climb_to_top(struct work *w, struct loop *loop, u32 skip)
{
	w->climbing = w->dentry;
	w->at_top = false;
	w->total = w->length;
	w->skip = skip;
	bpf_loop(MAX_DEPTH, climb, loop, 0);
}

struct open_page {
	u32 number;
	struct table_page *page;
};

INLINE struct cell *cell_at(void *table, struct open_page *open, u32 index)
{
	if (index / TABLE_PAGE_CELLS != open->number) {
		u32 number = open->number = index / TABLE_PAGE_CELLS;

		open->page = bpf_map_lookup_elem(table, &number);
	}
	if (!open->page)
		return NULL;

	u64 place = index;
	OPAQUE(place);
	return &open->page->cells[place % TABLE_PAGE_CELLS];
}

INLINE struct cell *one_cell(void *table, u32 index)
{
	struct open_page open = { -1 };

	return cell_at(table, &open, index);
}

static long match_bytes(u32 round, struct loop *loop)
{
	struct work *w = loop->w;
	struct open_page open = { -1 };

	for (u32 step = 0; step < BYTES_A_ROUND; step++) {
		u32 offset = round * BYTES_A_ROUND + step, state = *(volatile u32 *)&w->state, next = 0;
		u32 length = *(volatile u32 *)&w->length;
		u64 position = w->cursor + offset;

		if (offset > length)
			return LOOP_DONE;
		OPAQUE(position);
		// A rule ends in a slash, so that "app" does not cover "app-old".
		u8 byte = offset < length ? w->buffer[position & (EVENT_TOP - 1)] : '/';
		struct cell *cell = cell_at(loop->table, &open, state + byte);

		if (cell && cell->owner == state)
			next = cell->next;
		else if ((cell = cell_at(loop->table, &open, state)))
			next = cell->otherwise;
		if (!next) {
			w->off_rules = true;
			return LOOP_DONE;
		}
		w->state = next;
	}
	return LOOP_ON;
}

INLINE struct cell *walk_from(struct loop *loop, u32 state)
{
	struct work *w = loop->w;

	w->state = state;
	w->off_rules = false;
	bpf_loop(w->length / BYTES_A_ROUND + 1, match_bytes, loop, 0);
	return one_cell(loop->table, w->state);
}

// Lets one pass over the globs of deny-read (0) or of deny-write (1) override the verdicts in hand.
// Returns the start of the next pass.
GLOBAL int apply_globs(struct work *w, u32 set, u32 start)
{
	if (!w)
		return 0;
	u64 id = w->tables;
	struct loop loop = { w, bpf_map_lookup_elem(&rules, &id) };

	if (!loop.table)
		return 0;
	struct cell *cell = one_cell(loop.table, start);
	if (!cell)
		return 0;
	u32 next = cell->outlook;

	cell = walk_from(&loop, start);
	if (!cell)
		return 0;
	for (int action = 0; action < 4; action++)
		if (cell->verdicts[action] && !(w->verdicts[action] & VERDICT_FINAL))
			w->verdicts[action] = cell->verdicts[action];
	if (w->off_rules)
		return next;

	u32 write = w->verdicts[ACTION_WRITE];
	// That a path is read-only does not settle whether it is hidden.
	bool may_hide = !set && write & VERDICT_EXPLICIT && !(w->verdicts[ACTION_READ] & VERDICT_FINAL);

	// The glob might have matched in the part that was cut off.
	if (w->event.flags & FLAG_PATH_CUT && (may_hide || !(write & VERDICT_FINAL)))
		__builtin_memset(w->verdicts, 0, sizeof(w->verdicts));
	if (write & VERDICT_FINAL)
		return next;
	w->waypoint |= cell->marks != 0;
	w->outlook |= (u64)cell->outlook << (set ? 32 : 0);
	return next;
}

INLINE void apply_glob_set(struct work *w, u32 set, u32 start)
{
	for (int pass = 0; pass < MAX_GLOB_PASSES && start; pass++)
		start = apply_globs(w, set, start);
}

// Puts a device number before the path in hand, looks the subject up and closes it.
// Without a rule table every verdict is zero, which refuses.
GLOBAL int judge_subject(struct work *w, u32 device)
{
	if (!w)
		return 0;
	u64 id = w->tables;
	struct loop loop = { w, w->needs_no_verdict ? NULL : bpf_map_lookup_elem(&rules, &id) };

	*(u32 *)prepend(w, sizeof(device)) = device;
	__builtin_memset(w->verdicts, 0, sizeof(w->verdicts));
	w->guarded = w->listable = w->waypoint = false;
	w->outlook = 0;
	if (loop.table) {
		struct cell *cell = walk_from(&loop, STATE_START);

		if (cell) {
			__builtin_memcpy(w->verdicts, cell->verdicts, sizeof(w->verdicts));
			w->guarded = cell->marks & MARK_GUARDED && !w->off_rules;
			w->listable = cell->marks & MARK_LISTABLE && !w->off_rules;
		}
		cell = one_cell(loop.table, 0);
		if (cell) {
			apply_glob_set(w, 0, cell->verdicts[0]);
			apply_glob_set(w, 1, cell->verdicts[1]);
		}
	}
	close_subject(w);
	return 0;
}

// Adds w->dentry to the event, in front of any text in hand, and leaves its verdicts in the workspace.
GLOBAL int judge_dentry(struct work *w)
{
	if (!w)
		return 0;
	struct loop loop = { w };

	w->filesystem = READ(w->dentry, d_sb);
	climb_to_top(w, &loop, 0);
	if (w->at_top && w->total > MAX_PATH) {
		u32 excess = w->total - MAX_PATH;

		w->event.flags |= FLAG_PATH_CUT;
		w->cursor += w->length;
		w->length = 0;
		climb_to_top(w, &loop, excess);
	}
	if (w->at_top && w->climbing == READ(w->filesystem, s_root))
		return judge_subject(w, READ(w->filesystem, s_dev));

	// A memory file, or a dentry cut off from its root. No path rule has device zero.
	if (!w->length) {
		u64 length = READ(w->dentry, d_name.len) & MAX_NAME;
		const unsigned char *name = READ(w->dentry, d_name.name);

		bpf_probe_read_kernel(prepend(w, length), length, name);
		*prepend(w, 1) = '/';
	}
	judge_subject(w, 0);
	if (!w->at_top)
		__builtin_memset(w->verdicts, 0, sizeof(w->verdicts));
	return 0;
}

INLINE u32 judge(struct work *w, struct dentry *dentry, enum action action)
{
	w->dentry = dentry;
	judge_dentry(w);
	return w->event.verdict = w->verdicts[action];
}

// Whether the policy says no, even if an audit lets it pass.
INLINE bool is_against_policy(u32 verdict)
{
	return (verdict & (VERDICT_ALLOW | VERDICT_AUDIT)) != VERDICT_ALLOW;
}

// Tells of what only the audit let pass, once for the verdict in hand.
INLINE void report_audited(struct work *w, enum action action)
{
	if (w->event.verdict & VERDICT_AUDIT) {
		emit(w, KIND_DENIED, action);
		w->event.verdict &= ~VERDICT_AUDIT;
	}
}
