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

// A packet can also leave in answer to a connection from outside, or by a source route.
SEC("cgroup_skb/egress")
int limited_packets(void *packet)
{
	struct member member;
	u32 address[4] = { 0, 0, IPV4_MAPPED, 0 };
	u8 version = 0;

	if (!join(&member, bpf_skb_cgroup_id(packet)))
		return PERMIT;
	bpf_skb_load_bytes(packet, 0, &version, sizeof(version));
	if (version >> 4 == 4 ? bpf_skb_load_bytes(packet, 16, &address[3], sizeof(u32)) :
				bpf_skb_load_bytes(packet, 24, address, sizeof(address)))
		return REFUSE;
	return is_loopback(address) || listed_as(member.id, address, PORT_SOME) ? PERMIT : REFUSE;
}
