// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Unix socket calls of the namespace back end.
#pragma once
#include "sockets.h"
#include "trace_files.h"

struct user_message {
	u64 name;
	u32 name_length;
};

INLINE struct sock *unix_socket_at(u32 descriptor)
{
	struct file *file = file_at(descriptor);

	if (file_type(READ(file, f_inode)) != S_IFSOCK)
		return NULL;

	struct sock *socket = READ((struct socket *)READ(file, private_data), sk);
	return READ(socket, __sk_common.skc_family) == AF_UNIX ? socket : NULL;
}

// Adds the caller's struct sockaddr_un to the event. An abstract name counts only if `abstract` says so.
GLOBAL int add_address(struct work *w, u64 address, u32 size, u32 mode, u32 abstract)
{
	char first = 0;

	if (!w || !address || size <= sizeof(u16) || size > sizeof(u16) + SUN_PATH_BYTES)
		return false;
	address += sizeof(u16);
	size -= sizeof(u16);
	bpf_probe_read_user(&first, 1, (void *)address);
	if (first) {
		look_up(w, AT_FDCWD, address, size + 1, mode);
		return add_lookup(w);
	}
	if (!abstract)
		return false;

	u64 length = size - 1;
	OPAQUE(length);
	length &= 127;
	bpf_probe_read_user(w->lookup.other, length, (void *)address + 1);
	judge_abstract(w, length);
	return true;
}

INLINE void trace_bind(struct work *w)
{
	w->event.flags |= FLAG_ENTRY | FLAG_MAY_CREATE;
	if (add_address(w, w->arguments[2], w->arguments[3], LOOKUP_PARENT, false))
		report_change(w, KIND_CREATE, S_IFSOCK);
}

// "was" tells whether the peer is the session's own; the observer names any other that no rule allows.
INLINE void trace_connected(struct work *w, struct sock *socket)
{
	struct sock *peer = READ((struct unix_sock *)socket, peer);

	if (!peer || !has_name(peer))
		return;
	if (w->follow) {
		remember(w, false);
	} else if (READ(socket, sk_type) == SOCK_DGRAM) {
		remember(w, cgroup_id(READ(peer, sk_cgrp_data.cgroup)) == w->session);
	} else {
		// The far end of a new stream is made in the caller's cgroup. The listener's pid is not.
		struct task_struct *listener = task_with(READ(socket, sk_peer_pid));

		if (listener)
			remember(w, cgroup_of(listener) == w->session);
	}
	if (judge_peer(w, peer) & VERDICT_FINAL || !w->event.was)
		report_audited(w, ACTION_CONNECT);
	emit(w, KIND_CONNECT_UNIX, 0);
}

INLINE void trace_addressed(struct work *w, u64 address, u32 size)
{
	if (!add_address(w, address, size, LOOKUP_FOLLOW, true))
		return;
	if (w->result < 0)
		return report_failure(w, ACTION_CONNECT);
	if (!first_time(w->session, w->event.actor, mix((u64)w->dentry, size)))
		return;
	// The peer is not known here. One that lies where the session may write is taken for its own.
	w->event.verdict = w->verdicts[ACTION_CONNECT];
	if (w->event.verdict & VERDICT_FINAL || is_against_policy(w->verdicts[ACTION_WRITE]))
		report_audited(w, ACTION_CONNECT);
	emit(w, KIND_CONNECT_UNIX, 0);
}

INLINE void trace_socket(struct work *w, enum operation operation, struct sock *socket)
{
	struct user_message message = { w->arguments[2], w->arguments[3] };

	if (operation == OP_BIND)
		return trace_bind(w);
	if (operation == OP_CONNECT && w->result >= 0)
		return trace_connected(w, socket);
	if (operation == OP_SENDTO)
		message = (struct user_message){ w->arguments[5], w->arguments[6] };
	if (operation == OP_SENDMSG)
		bpf_probe_read_user(&message, sizeof(message), (void *)w->arguments[2]);
	trace_addressed(w, message.name, message.name_length);
}
