// SPDX-License-Identifier: MIT OR GPL-2.0-only
// IP connects and listeners. These attach to a session's cgroup, so they see its sockets alone.
#pragma once
#include "dns.h"
#include "steering.h"

#define ECONNREFUSED_RESULT -111
#define AF_INET6 10
#define BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB 4
#define BPF_SOCK_OPS_TCP_LISTEN_CB 11
#define DOCKER_PORT 2375
#define DOCKER_TLS_PORT 2376
#define LOOPBACK_DEVICE 1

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

INLINE enum reach judge_endpoint(struct member *member, struct bpf_sock_addr *context, struct endpoint *to,
				 bool is_datagram)
{
	struct bpf_sock *own = SOCKET(context);
	bool is_docker = to->protocol == IPPROTO_TCP && (to->port == DOCKER_PORT || to->port == DOCKER_TLS_PORT);
	enum reach reach = REACH_REFUSED;

	if (!is_docker || member->follow)
		reach = with_steering(member, to, reach_of(member, context, to, FIELD(own, src_port)));
	// A UDP connect to nobody is no denial: resolvers make one to sort the addresses of "localhost".
	if (reach == REACH_NOBODY && is_datagram)
		reach = REACH_REFUSED;
	if (reach == REACH_REFUSED)
		report(member, to, KIND_DENIED, ACTION_CONNECT_IP, 0);
	return member->session->is_audited && reach != REACH_GATEWAY ? REACH_DIRECT : reach;
}

// As the kernel would answer, but a stranger could begin to listen before it did.
INLINE int refuse_for_nobody(void)
{
	bpf_set_retval(ECONNREFUSED_RESULT);
	return REFUSE;
}

INLINE int connect_to(struct member *member, struct bpf_sock_addr *context, struct endpoint *to)
{
	enum reach reach = judge_endpoint(member, context, to, false);

	if (reach == REACH_REFUSED)
		return REFUSE;
	if (reach == REACH_STEERED)
		return steer(member, context, to) ? PERMIT : refuse_for_nobody();
	struct attempt *attempt = reach == REACH_GATEWAY ? NULL : begin_attempt(member, SOCKET(context), to);
	// A UDP connect reaches nobody until a datagram follows. Resolvers make one just to learn a route.
	if (!attempt || to->protocol != IPPROTO_UDP)
		report(member, to, KIND_CONNECT_IP, to->protocol,
		       reach == REACH_GATEWAY ? bpf_get_socket_cookie(context) : 0);
	return reach == REACH_NOBODY ? refuse_for_nobody() : PERMIT;
}

// One event for each program and destination, however many datagrams follow.
INLINE int send_to(struct member *member, struct bpf_sock_addr *context, struct endpoint *to)
{
	enum reach reach = judge_endpoint(member, context, to, true);

	if (reach == REACH_REFUSED)
		return REFUSE;
	if (reach == REACH_STEERED)
		return steer(member, context, to) ? PERMIT : refuse_for_nobody();

	// The answer comes in any task, and is put down to whoever asked.
	struct attempt *query = to->port == DNS_PORT ? begin_attempt(member, SOCKET(context), to) : NULL;
	if (query)
		query->session = 0;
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
		u32 decision = handle(&member, context, &to);                                               \
		SET_##ADDRESS(context, to);                                                                 \
		SET_PORT(context, to);                                                                      \
		return answer(decision);                                                                    \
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

// A socket that is bound to pasta's device can address 127.0.0.1 through it, and that would be the host's.
INLINE bool is_for_hosts_loopback(struct member *member, struct __sk_buff *packet)
{
	struct endpoint from = {}, to = {};

	if (!member->session->network.is_private || member->follow || FIELD(packet, ifindex) == LOOPBACK_DEVICE)
		return false;
	return !read_addresses(packet, &from, &to) || is_loopback(to.address);
}

SEC("cgroup_skb/egress")
int ip_packet(struct __sk_buff *packet)
{
	struct member member;

	if (!join(&member, bpf_skb_cgroup_id(packet)))
		return PERMIT;
	if (is_for_hosts_loopback(&member, packet))
		return REFUSE;
	struct bpf_sock *socket = socket_of(packet);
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
