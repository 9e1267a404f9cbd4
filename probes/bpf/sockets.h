// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Names the Unix socket at the far end of a connect.
#pragma once
#include "paths.h"

INLINE bool has_name(struct sock *peer)
{
	return READ((struct unix_sock *)peer, addr);
}

// The abstract name in lookup.other is spelt "@name" on device zero. Many programs pad theirs with NULs, which
// no rule or path can hold, so one "@" stands for all from the first NUL on.
INLINE u32 judge_abstract(struct work *w, u64 size)
{
	char *name = w->lookup.other;

	name[size] = 0;

	u64 length = bpf_probe_read_kernel_str(w->lookup.name, 128, name) - 1;
	if (length < size)
		*prepend(w, 1) = '@';
	OPAQUE(length);
	length &= 127;
	bpf_probe_read_kernel(prepend(w, length), length, name);
	*prepend(w, 1) = '@';
	judge_subject(w, 0);
	return w->event.verdict = w->verdicts[ACTION_CONNECT];
}

// The peer's own name, whatever the caller's spelling was.
INLINE u32 judge_peer(struct work *w, struct sock *peer)
{
	struct unix_sock *socket = (struct unix_sock *)peer;
	struct dentry *dentry = READ(socket, path.dentry);

	if (dentry)
		return judge(w, dentry, ACTION_CONNECT);

	struct unix_address *address = READ(socket, addr);
	u64 length = (READ(address, len) - sizeof(u16) - 1) & 127;

	bpf_probe_read_kernel(w->lookup.other, length, socket_name(address) + 1);
	return judge_abstract(w, length);
}

// The session's own listeners are refused only by a rule that names them.
INLINE bool is_free_to_reach(struct work *w, struct sock *peer, u32 verdict)
{
	return cgroup_id(READ(peer, sk_cgrp_data.cgroup)) == w->session && verdict && !(verdict & VERDICT_FINAL);
}
