// SPDX-License-Identifier: MIT OR GPL-2.0-only
// IP connects and listeners. These attach to a session's cgroup, so they see its sockets alone.
#pragma once
#include "attempts.h"

#define PERMIT 1
#define REFUSE 0
#define ECONNREFUSED_RESULT -111
#define AF_INET6 10
#define BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB 4
#define BPF_SOCK_OPS_TCP_LISTEN_CB 11
#define DOCKER_PORT 2375
#define DOCKER_TLS_PORT 2376

// The leading fields of the kernel's context types, whose layout is ABI.
struct bpf_sock_addr {
	u32 user_family, user_ip4, user_ip6[4], user_port, family, type, protocol, msg_src_ip4, msg_src_ip6[4];
	struct bpf_sock *sk;
};

struct bpf_sock {
	u32 bound_dev_if, family, type, protocol, mark, priority, src_ip4, src_ip6[4], src_port;
};

struct bpf_sock_ops {
	u32 op, args[4], family, remote_ip4, local_ip4, remote_ip6[4], local_ip6[4], remote_port, local_port;
	u32 unused[28];
	struct bpf_sock *sk;
};

struct __sk_buff {
	u32 unused[42];
	struct bpf_sock *sk;
};

// The kernel takes context reads only in their plain form.
#define FIELD(context, name) (*(volatile u32 *)&(context)->name)
#define SOCKET(context) (*(struct bpf_sock *volatile *)&(context)->sk)
#define IPV4(context, name) { 0, 0, IPV4_MAPPED, FIELD(context, name) }
#define IPV6(context, name) \
	{ FIELD(context, name[0]), FIELD(context, name[1]), FIELD(context, name[2]), FIELD(context, name[3]) }
#define USER_PORT(context) __builtin_bswap16(FIELD(context, user_port))

// Not every cgroup program type has bpf_get_current_cgroup_id.
#define SOCKET_MEMBERS_ONLY(member)                            \
	struct member member;                                  \
	if (!join(&member, cgroup_of(bpf_get_current_task()))) \
		return PERMIT

INLINE void report(struct member *member, struct endpoint *endpoint, enum kind kind, u32 detail, u64 cookie)
{
	struct work *w = begin(member);

	if (!w)
		return;
	bpf_probe_read_kernel(prepend(w, sizeof(endpoint->address)), sizeof(endpoint->address), endpoint->address);
	close_subject(w);
	w->event.number = endpoint->port;
	w->event.was = cookie;
	w->event.verdict = member->session->is_audited ? VERDICT_AUDIT : 0;
	emit(w, kind, detail);
	finish(w);
}

INLINE enum reach judge_endpoint(struct member *member, struct bpf_sock_addr *context, struct endpoint *to)
{
	struct bpf_sock *own = SOCKET(context);
	bool is_docker = to->protocol == IPPROTO_TCP && (to->port == DOCKER_PORT || to->port == DOCKER_TLS_PORT);
	enum reach reach = is_docker ? REACH_REFUSED : reach_of(member, context, to, FIELD(own, src_port));

	if (reach == REACH_REFUSED)
		report(member, to, KIND_DENIED, ACTION_CONNECT_IP, 0);
	return member->session->is_audited && reach != REACH_GATEWAY ? REACH_DIRECT : reach;
}

INLINE int connect_to(struct member *member, struct bpf_sock_addr *context, struct endpoint *to)
{
	enum reach reach = judge_endpoint(member, context, to);

	if (reach == REACH_REFUSED)
		return REFUSE;
	struct attempt *attempt = reach == REACH_GATEWAY ? NULL : begin_attempt(member, SOCKET(context), to);
	// A UDP connect reaches nobody until a datagram follows. Resolvers make one just to learn a route.
	if (!attempt || to->protocol != IPPROTO_UDP)
		report(member, to, KIND_CONNECT_IP, to->protocol,
		       reach == REACH_GATEWAY ? bpf_get_socket_cookie(context) : 0);
	if (reach != REACH_NOBODY)
		return PERMIT;
	// As the kernel would answer, but a stranger could begin to listen before it did.
	bpf_set_retval(ECONNREFUSED_RESULT);
	return REFUSE;
}

// One event for each program and destination, however many datagrams follow.
INLINE int send_to(struct member *member, struct bpf_sock_addr *context, struct endpoint *to)
{
	if (judge_endpoint(member, context, to) == REACH_REFUSED)
		return REFUSE;
	if (first_time(member->id, current_actor(member), fingerprint_of(to)))
		report(member, to, KIND_CONNECT_IP, to->protocol, 0);
	return PERMIT;
}

// The verifier must see that a hook returns one of the two.
INLINE int answer(u32 decision)
{
	OPAQUE(decision);
	return decision & PERMIT;
}

// Where 0.0.0.0 and :: lead depends on the socket's own address. They are made the one that is judged.
#define FIX_WILDCARD_IPV4(context)                                                 \
	if (member.session->limits_network && !FIELD(context, user_ip4)) \
	FIELD(context, user_ip4) = IPV4_LOOPBACK
#define FIX_WILDCARD_IPV6(context)                                                                                  \
	if (member.session->limits_network && !FIELD(context, user_ip6[0]) && !FIELD(context, user_ip6[1]) && \
	    !FIELD(context, user_ip6[3]))                                                                     \
	FIELD(context, user_ip6[3]) = FIELD(context, user_ip6[2]) == IPV4_MAPPED ? IPV4_LOOPBACK : IPV6_LOOPBACK_END

#define DESTINATION_HOOK(name, ADDRESS, field, handle)                                                      \
	SEC("cgroup/" #name)                                                                                \
	int ip_##name(struct bpf_sock_addr *context)                                                        \
	{                                                                                                   \
		SOCKET_MEMBERS_ONLY(member);                                                                \
		FIX_WILDCARD_##ADDRESS(context);                                                                  \
		struct endpoint to = { ADDRESS(context, field), USER_PORT(context), FIELD(context, protocol) }; \
		return answer(handle(&member, context, &to));                                                \
	}

DESTINATION_HOOK(connect4, IPV4, user_ip4, connect_to)
DESTINATION_HOOK(connect6, IPV6, user_ip6, connect_to)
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
			report(&member, &at, KIND_LISTEN, IPPROTO_UDP, 0);                               \
		return PERMIT;                                                                           \
	}

BIND_HOOK(post_bind4, IPV4, src_ip4)
BIND_HOOK(post_bind6, IPV6, src_ip6)

SEC("cgroup_skb/egress")
int ip_first_datagram(struct __sk_buff *packet)
{
	struct member member;

	if (!join(&member, bpf_skb_cgroup_id(packet)))
		return PERMIT;
	struct bpf_sock *socket = SOCKET(packet);
	socket = socket ? bpf_sk_fullsock(socket) : NULL;
	struct attempt *attempt = socket && FIELD(socket, protocol) == IPPROTO_UDP ? open_attempt(socket) : NULL;
	if (attempt)
		close_attempt(attempt, KIND_CONNECT_IP, IPPROTO_UDP);
	return PERMIT;
}

SEC("cgroup/sock_release")
int ip_release(struct bpf_sock *context)
{
	abandon_attempt(open_attempt(context));
	return PERMIT;
}

SEC("sockops")
int ip_tcp_state(struct bpf_sock_ops *context)
{
	if (FIELD(context, op) == BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB) {
		struct attempt *attempt = open_attempt(SOCKET(context));

		if (attempt)
			close_attempt(attempt, KIND_CONNECT_RESULT, true);
		return PERMIT;
	}
	SOCKET_MEMBERS_ONLY(member);
	if (FIELD(context, op) != BPF_SOCK_OPS_TCP_LISTEN_CB)
		return PERMIT;

	struct endpoint v4 = { IPV4(context, local_ip4), FIELD(context, local_port) };
	struct endpoint v6 = { IPV6(context, local_ip6), v4.port };

	report(&member, FIELD(context, family) == AF_INET6 ? &v6 : &v4, KIND_LISTEN, IPPROTO_TCP, 0);
	return PERMIT;
}
