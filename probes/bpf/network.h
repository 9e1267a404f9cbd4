// SPDX-License-Identifier: MIT OR GPL-2.0-only
// IP connects and listeners. These attach to a session's cgroup, so they see its sockets alone.
#pragma once
#include "session.h"

#define PERMIT 1
#define REFUSE 0
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define AF_INET6 10
#define BPF_SOCK_OPS_TCP_LISTEN_CB 11
#define IPV4_MAPPED 0xffff0000
#define DOCKER_PORT 2375
#define DOCKER_TLS_PORT 2376

// The leading fields of the kernel's context types, whose layout is ABI.
struct bpf_sock_addr {
	u32 user_family, user_ip4, user_ip6[4], user_port, family, type, protocol;
};

struct bpf_sock {
	u32 bound_dev_if, family, type, protocol, mark, priority, src_ip4, src_ip6[4], src_port;
};

struct bpf_sock_ops {
	u32 op, args[4], family, remote_ip4, local_ip4, remote_ip6[4], local_ip6[4], remote_port, local_port;
};

struct endpoint {
	u32 address[4];
	u32 port, protocol;
};

// The kernel takes context reads only in their plain form.
#define FIELD(context, name) (*(volatile u32 *)&(context)->name)
#define IPV4(context, name) { 0, 0, IPV4_MAPPED, FIELD(context, name) }
#define IPV6(context, name) \
	{ FIELD(context, name[0]), FIELD(context, name[1]), FIELD(context, name[2]), FIELD(context, name[3]) }
#define USER_PORT(context) __builtin_bswap16(FIELD(context, user_port))

// Not every cgroup program type has bpf_get_current_cgroup_id.
#define SOCKET_MEMBERS_ONLY(member)                            \
	struct member member;                                  \
	if (!join(&member, cgroup_of(bpf_get_current_task()))) \
		return PERMIT

INLINE void report(struct member *member, struct endpoint *endpoint, enum kind kind, u32 detail)
{
	struct work *w = begin(member);

	if (!w)
		return;
	bpf_probe_read_kernel(prepend(w, sizeof(endpoint->address)), sizeof(endpoint->address), endpoint->address);
	close_subject(w);
	w->event.number = endpoint->port;
	w->event.verdict = member->session->is_audited ? VERDICT_AUDIT : 0;
	emit(w, kind, detail);
	finish(w);
}

INLINE int reach(struct member *member, struct endpoint *to)
{
	if (to->protocol == IPPROTO_TCP && (to->port == DOCKER_PORT || to->port == DOCKER_TLS_PORT)) {
		report(member, to, KIND_DENIED, ACTION_CONNECT_IP);
		if (!member->session->is_audited)
			return REFUSE;
	}
	report(member, to, KIND_CONNECT_IP, to->protocol);
	return PERMIT;
}

// One event for each program and destination, however many datagrams follow.
INLINE int send_to(struct member *member, struct endpoint *to)
{
	u64 destination = to->port;

	for (int word = 0; word < 4; word++)
		destination = mix(destination, to->address[word]);
	if (first_time(member->id, current_actor(member), destination))
		report(member, to, KIND_CONNECT_IP, to->protocol);
	return PERMIT;
}

#define DESTINATION_HOOK(name, ADDRESS, field, handle)                                                      \
	SEC("cgroup/" #name)                                                                                \
	int ip_##name(struct bpf_sock_addr *context)                                                        \
	{                                                                                                   \
		SOCKET_MEMBERS_ONLY(member);                                                                \
		struct endpoint to = { ADDRESS(context, field), USER_PORT(context), FIELD(context, protocol) }; \
		return handle(&member, &to);                                                                \
	}

DESTINATION_HOOK(connect4, IPV4, user_ip4, reach)
DESTINATION_HOOK(connect6, IPV6, user_ip6, reach)
DESTINATION_HOOK(sendmsg4, IPV4, user_ip4, send_to)
DESTINATION_HOOK(sendmsg6, IPV6, user_ip6, send_to)

// UDP has no listen(): a bound socket is as near as it comes.
#define BIND_HOOK(name, ADDRESS, field)                                                                  \
	SEC("cgroup/" #name)                                                                             \
	int ip_##name(struct bpf_sock *context)                                                          \
	{                                                                                                \
		SOCKET_MEMBERS_ONLY(member);                                                             \
		struct endpoint at = { ADDRESS(context, field), FIELD(context, src_port), IPPROTO_UDP }; \
		if (FIELD(context, protocol) == IPPROTO_UDP)                                             \
			report(&member, &at, KIND_LISTEN, IPPROTO_UDP);                                  \
		return PERMIT;                                                                           \
	}

BIND_HOOK(post_bind4, IPV4, src_ip4)
BIND_HOOK(post_bind6, IPV6, src_ip6)

SEC("sockops")
int ip_listen(struct bpf_sock_ops *context)
{
	SOCKET_MEMBERS_ONLY(member);
	if (FIELD(context, op) != BPF_SOCK_OPS_TCP_LISTEN_CB)
		return PERMIT;

	struct endpoint v4 = { IPV4(context, local_ip4), FIELD(context, local_port) };
	struct endpoint v6 = { IPV6(context, local_ip6), v4.port };

	report(&member, FIELD(context, family) == AF_INET6 ? &v6 : &v4, KIND_LISTEN, IPPROTO_TCP);
	return PERMIT;
}
