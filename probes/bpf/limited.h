// SPDX-License-Identifier: MIT OR GPL-2.0-only
// These attach only to the cgroup of a session whose network is limited, and close what no connect shows.
#pragma once
#include "network.h"

#define IPPROTO_MPTCP 262

// Only TCP and UDP pass the hooks that judge addresses. Programs that ask for MPTCP fall back on TCP.
SEC("cgroup/sock_create")
int limited_protocols(struct bpf_sock *context)
{
	SOCKET_MEMBERS_ONLY(member);
	struct endpoint any = { .port = FIELD(context, protocol) };

	if (any.port == IPPROTO_TCP || any.port == IPPROTO_UDP)
		return PERMIT;
	if (any.port != IPPROTO_MPTCP)
		report(&member, &any, KIND_DENIED, ACTION_PROTOCOL, 0);
	return REFUSE;
}

// Resolvers drop an answer that seems to come from another server than they asked.
#define PEER_HOOK(name, ADDRESS, field)                                                    \
	SEC("cgroup/" #name)                                                               \
	int limited_##name(struct bpf_sock_addr *context)                                  \
	{                                                                                  \
		SOCKET_MEMBERS_ONLY(member);                                               \
		struct endpoint peer = { ADDRESS(context, field), USER_PORT(context) };    \
		struct steered *steered = steered_to(SOCKET(context), &peer);              \
		if (steered) {                                                             \
			SET_##ADDRESS(context, steered->to);                               \
			SET_PORT(context, steered->to);                                    \
		}                                                                          \
		return PERMIT;                                                             \
	}

PEER_HOOK(recvmsg4, IPV4, user_ip4)
PEER_HOOK(recvmsg6, IPV6, user_ip6)
PEER_HOOK(getpeername4, IPV4, user_ip4)
PEER_HOOK(getpeername6, IPV6, user_ip6)

// A UDP connect to a stand-in succeeds, since resolvers make one to sort addresses. Its datagrams do not.
INLINE int send_steered(struct member *member, void *packet, struct steered *steered, struct endpoint *from,
			struct endpoint *to)
{
	bool is_stream = to->protocol == IPPROTO_TCP, is_query = !is_stream && steered->to.port == DNS_PORT;

	if (is_query && !is_gateways(member, packet, from, to))
		return REFUSE;
	if (is_query || !steered->is_reported)
		report_steered(member, steered, from);
	return is_stream || is_query ? PERMIT : REFUSE;
}

// A packet can also leave in answer to a connection from outside, or by a source route. And the port that a
// UDP socket is connected to may since have gone to a stranger.
SEC("cgroup_skb/egress")
int limited_packets(struct __sk_buff *packet)
{
	struct member member;
	struct endpoint from = {}, to = {};

	if (!join(&member, bpf_skb_cgroup_id(packet)))
		return PERMIT;

	u32 length = read_addresses(packet, &from, &to);
	if (!length)
		return REFUSE;
	if (!is_loopback(to.address))
		return listed_as(&member, to.address, PORT_SOME) ? PERMIT : REFUSE;
	if (!read_ports(packet, length, &from, &to))
		return REFUSE;

	struct steered *steered = steered_to(socket_of(packet), &to);
	if (steered)
		return answer(send_steered(&member, packet, steered, &from, &to));
	if (to.protocol == IPPROTO_TCP)
		return PERMIT;
	if (listed_as(&member, to.address, to.port) == REACH_DIRECT || listed_as(&member, to.address, PORT_ANY))
		return PERMIT;
	return answer(reach_on_loopback(member.id, packet, &from, &to) != REACH_REFUSED);
}
