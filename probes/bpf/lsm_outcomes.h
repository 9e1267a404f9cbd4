// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Hooks see attempts. A rename and an rmdir often fail after them, and the disk cannot tell that afterwards.
#pragma once
#include "lsm_exempt.h"

// By thread: the target of the call whose outcome is still to be told.
MAP(pending, BPF_MAP_TYPE_HASH, u32, struct dentry *, 4096);

// An entry that is still there at the thread's next call, or at its exit, stands for a lost outcome.
INLINE void await_outcome(struct work *w, struct dentry *from, struct dentry *to)
{
	u32 thread = w->event.thread;
	u64 id = w->session;

	if (!(w->event.verdict & VERDICT_RECORD))
		return;
	w->event.flags |= FLAG_PENDING;

	// An exchange passes the hook twice, once in each direction.
	struct dentry **earlier = bpf_map_lookup_elem(&pending, &thread);
	bool is_lost = earlier && *earlier != from;
	if (bpf_map_update_elem(&pending, &thread, &to, 0) || is_lost) {
		struct session *session = bpf_map_lookup_elem(&sessions, &id);

		if (session)
			count_loss(session);
	}
}

INLINE bool take_pending(void)
{
	u32 thread = READ(bpf_get_current_task(), pid);

	return bpf_map_lookup_elem(&pending, &thread) && !bpf_map_delete_elem(&pending, &thread);
}

INLINE int report_outcome(u64 *context, bool is_rename)
{
	MEMBERS_ONLY(member);
	u64 result = 0;

	if (is_repeated_by_kernel() || !take_pending())
		return 0;

	struct work *w = begin(&member);
	if (!w)
		return 0;
	bpf_get_func_ret(context, &result);
	w->event.number = result;
	if (is_rename && READ(ARGUMENT(struct renamedata, 0), flags) & RENAME_EXCHANGE)
		w->event.flags |= FLAG_EXCHANGE;
	emit(w, KIND_OUTCOME, 0);
	finish(w);
	return 0;
}

// The kernel skips such a program while a task that was preempted in it waits for that CPU. So there are
// two of each, and whichever runs first reports.
#define OUTCOME(name, function, is_rename)                  \
	SEC("fexit/" #function)                             \
	int name(u64 *context)                              \
	{                                                   \
		return report_outcome(context, is_rename);  \
	}

OUTCOME(rename_outcome, vfs_rename, true)
OUTCOME(spare_rename_outcome, vfs_rename, true)
OUTCOME(rmdir_outcome, vfs_rmdir, false)
OUTCOME(spare_rmdir_outcome, vfs_rmdir, false)
