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

// Returns the length of the IP header, or zero if it cannot be read.
INLINE u32 read_addresses(void *packet, struct endpoint *from, struct endpoint *to)
{
	u8 start[10];

	if (bpf_skb_load_bytes(packet, 0, start, sizeof(start)))
		return 0;
	if (start[0] >> 4 == 6) {
		to->protocol = start[6];
		return bpf_skb_load_bytes(packet, 8, from->address, 16) || bpf_skb_load_bytes(packet, 24, to->address, 16) ?
			       0 : 40;
	}
	to->protocol = start[9];
	to->address[2] = IPV4_MAPPED;
	return bpf_skb_load_bytes(packet, 12, &from->address[3], 4) || bpf_skb_load_bytes(packet, 16, &to->address[3], 4) ?
		       0 : 4 * (start[0] & 15);
}

// A packet can also leave in answer to a connection from outside, or by a source route. And the port that a
// UDP socket is connected to may since have gone to a stranger.
SEC("cgroup_skb/egress")
int limited_packets(void *packet)
{
	struct member member;
	struct endpoint from = {}, to = {};
	u16 ports[2];

	if (!join(&member, bpf_skb_cgroup_id(packet)))
		return PERMIT;

	u32 length = read_addresses(packet, &from, &to);
	if (!length)
		return REFUSE;
	if (!is_loopback(to.address))
		return listed_as(member.id, to.address, PORT_SOME) ? PERMIT : REFUSE;
	if (to.protocol == IPPROTO_TCP)
		return PERMIT;
	if (to.protocol != IPPROTO_UDP || bpf_skb_load_bytes(packet, length, ports, sizeof(ports)))
		return REFUSE;
	from.port = __builtin_bswap16(ports[0]);
	to.port = __builtin_bswap16(ports[1]);
	if (listed_as(member.id, to.address, to.port) == REACH_DIRECT || listed_as(member.id, to.address, PORT_ANY))
		return PERMIT;
	return reach_on_loopback(member.id, packet, &from, &to) == REACH_REFUSED ? REFUSE : PERMIT;
}
