// SPDX-License-Identifier: MIT OR GPL-2.0-only
// From Linux 6.7 on, refuses the Unix sockets that no mount keeps away. call_exit then records the failure.
//
// These hooks get only the address, so they look for its socket as the kernel is about to. For an abstract
// name that is exact. A path can be changed between the two lookups, or lead where lookup.h cannot follow.
#pragma once
#include "lookup.h"
#include "network.h"
#include "sockets.h"

// A network namespace's table has this many buckets for paths, by inode number, then as many for names.
#define BUCKETS 256
#define MAX_SOCKETS_SCANNED 65536

struct __attribute__((preserve_access_index)) bpf_sock_addr_kern {
	struct sock *sk;
	void *uaddr;
	u32 uaddrlen;
};

// Whether the socket has the abstract name in hand.
GLOBAL int has_wanted_name(struct work *w, u64 socket)
{
	if (!w)
		return false;
	struct lookup *l = &w->lookup;
	struct unix_address *address = READ((struct unix_sock *)socket, addr);
	u64 length = name_length(l);

	if (READ(address, len) != length + sizeof(u16) || READ((struct sock *)socket, sk_type) != w->search.type)
		return false;
	bpf_probe_read_kernel(l->other, length, socket_name(address));
	return is_same_name(l);
}

static long scan_socket(u32 round, struct loop *loop)
{
	struct socket_search *search = &loop->w->search;

	if (!search->node) {
		if (!search->buckets_left--)
			return LOOP_DONE;
		search->node = LOAD(void *, search->bucket++);
		return LOOP_ON;
	}

	struct sock *socket = CONTAINER(search->node, struct sock, __sk_common.skc_node);
	if (search->inode ? READ(READ((struct unix_sock *)socket, path.dentry), d_inode) == search->inode :
			    has_wanted_name(loop->w, (u64)socket)) {
		search->found = socket;
		return LOOP_DONE;
	}
	search->node = LOAD(void *, search->node);
	return LOOP_ON;
}

static long leave_session(u32 round, struct loop *loop)
{
	struct task_struct *task = loop->w->search.node;

	if (cgroup_of(task) != loop->w->session)
		return LOOP_DONE;
	loop->w->search.node = READ(task, real_parent);
	return LOOP_ON;
}

// That of the caller's nearest ancestor outside the session, which is the monitor.
INLINE struct net *host_network(struct work *w)
{
	struct loop loop = { w };

	w->search.node = bpf_get_current_task();
	bpf_loop(MAX_PROCESSES, leave_session, &loop, 0);
	return READ(READ((struct task_struct *)w->search.node, nsproxy), net_ns);
}

// The socket that is bound to the inode, or else to the name in hand.
INLINE struct sock *find_socket(struct work *w, struct net *network, struct sock *own, struct inode *inode)
{
	struct hlist_head *buckets = READ(network, unx.table.buckets);
	struct loop loop = { w };

	w->search = (struct socket_search){
		.bucket = buckets + (inode ? READ(inode, i_ino) % BUCKETS : BUCKETS),
		.buckets_left = inode ? 1 : BUCKETS,
		.inode = inode,
		.type = READ(own, sk_type),
	};
	bpf_loop(MAX_SOCKETS_SCANNED, scan_socket, &loop, 0);
	return w->search.found;
}

// The socket is dead, or in a third network namespace. One that the session could have made may be its own.
INLINE bool may_reach_unseen(struct work *w, struct dentry *dentry)
{
	if (READ(READ(READ(dentry, d_sb), s_user_ns), level))
		return true;

	u32 verdict = judge(w, dentry, ACTION_CONNECT);
	return verdict & VERDICT_ALLOW || (w->verdicts[ACTION_WRITE] & VERDICT_ALLOW && !(verdict & VERDICT_FINAL));
}

// Zero, or the errno that a mask or Landlock would give.
GLOBAL int judge_address(struct work *w, u64 own, u64 address, u32 size)
{
	if (!w)
		return 0;
	struct lookup *l = &w->lookup;
	struct inode *inode = NULL;

	l->name_length = size - sizeof(u16);
	bpf_probe_read_kernel(l->name, name_length(l), (void *)address + sizeof(u16));
	l->name[name_length(l)] = 0;
	if (l->name[0]) {
		bpf_probe_read_kernel_str(l->text + TEXT_START, SUN_PATH_BYTES + 1, l->name);
		look_up_text(w, AT_FDCWD, LOOKUP_FOLLOW);
		inode = READ(l->at.dentry, d_inode);
		if (l->result != LOOKUP_FOUND || file_type(inode) != S_IFSOCK)
			return 0;
	}

	struct sock *caller = (struct sock *)own;
	struct sock *peer = find_socket(w, READ(caller, __sk_common.skc_net.net), caller, inode);
	if (!peer && !inode)
		return ECONNREFUSED;
	// A path leads out of a private network, or out of an inner sandbox's.
	if (!peer)
		peer = find_socket(w, host_network(w), caller, inode);
	if (!peer)
		return may_reach_unseen(w, l->at.dentry) ? 0 : EACCES;

	u32 verdict = judge_peer(w, peer);
	if (verdict & VERDICT_ALLOW || is_free_to_reach(w, peer, verdict))
		return 0;
	return inode ? EACCES : EPERM;
}

#define UNIX_HOOK(name)                                                                                   \
	SEC("cgroup/" #name)                                                                              \
	int name(void *context)                                                                           \
	{                                                                                                 \
		SOCKET_MEMBERS_ONLY(member);                                                              \
		if (member.follow)                                                                        \
			return PERMIT;                                                                    \
		struct bpf_sock_addr_kern *call = context;                                                \
		u64 own = COPY(u64, &call->sk), address = COPY(u64, &call->uaddr);                        \
		u32 size = COPY(u32, &call->uaddrlen);                                                    \
		struct work *w = begin(&member);                                                          \
		if (!w)                                                                                   \
			return REFUSE;                                                                    \
		int error = judge_address(w, own, address, size);                                         \
		finish(w);                                                                                \
		if (!error)                                                                               \
			return PERMIT;                                                                    \
		bpf_set_retval(error == EACCES ? -EACCES : error == EPERM ? -EPERM : -ECONNREFUSED);      \
		return REFUSE;                                                                            \
	}

UNIX_HOOK(connect_unix)
UNIX_HOOK(sendmsg_unix)
