// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Leads a limited session's DNS queries, and its connects to the addresses that stand in for names, to its
// gateway. The program goes on seeing the address that it asked for.
#pragma once
#include "reach.h"

#define NAT64_PREFIX 0x9bff6400 // 64:ff9b::/96, where each stand-in has its IPv6 twin

// What a socket was last steered away from.
struct steered {
	struct endpoint to;
	u32 port; // the gateway's
	u32 actor, pid, is_reported;
};

struct {
	int (*type)[BPF_MAP_TYPE_SK_STORAGE];
	int (*map_flags)[BPF_F_NO_PREALLOC];
	int *key;
	struct steered *value;
} steered_sockets SEC(".maps");

INLINE bool is_stand_in(struct network *network, const u32 *address)
{
	bool is_twin = address[0] == NAT64_PREFIX && !address[1] && !address[2];

	return (is_twin || is_ipv4(address)) && (address[3] & network->stand_in_mask) == network->stand_ins;
}

// What becomes of a destination that the rules alone give this reach.
INLINE enum reach with_steering(struct member *member, struct endpoint *to, enum reach reach)
{
	struct network *network = &member->session->network;
	bool is_stream = to->protocol == IPPROTO_TCP, is_query = to->port == DNS_PORT;

	if (!network->tcp_port || reach == REACH_GATEWAY)
		return reach;
	if (reach == REACH_DIRECT) {
		if (!network->is_private || member->follow || is_loopback(to->address))
			return reach;
		// Such a network has no way out but the gateway.
		return is_stream || is_query ? REACH_STEERED : REACH_REFUSED;
	}
	if (is_query || is_stand_in(network, to->address))
		return REACH_STEERED;
	return reach == REACH_REFUSED && is_stream && network->asks ? REACH_STEERED : reach;
}

// Changes `to`. False if the gateway has died.
INLINE bool steer(struct member *member, struct bpf_sock_addr *context, struct endpoint *to)
{
	struct network *network = &member->session->network;
	struct endpoint from = on_loopback(to, 0);
	struct endpoint gateway = on_loopback(to, to->protocol == IPPROTO_TCP ? network->tcp_port : network->udp_port);

	if (!is_gateways(member, context, &from, &gateway))
		return false;

	struct steered *steered = bpf_sk_storage_get(&steered_sockets, SOCKET(context), NULL, BPF_SK_STORAGE_GET_F_CREATE);
	if (!steered)
		return false;
	steered->to = *to;
	steered->port = gateway.port;
	steered->pid = pid_of(member->session, bpf_get_current_task());
	steered->actor = current_actor(member);
	steered->is_reported = false;
	*to = gateway;
	return true;
}

// NULL unless `peer` is where the socket was steered to.
INLINE struct steered *steered_to(struct bpf_sock *socket, struct endpoint *peer)
{
	struct steered *steered = socket ? bpf_sk_storage_get(&steered_sockets, socket, NULL, 0) : NULL;
	bool is_gateways_address = peer->address[3] == (is_ipv4(peer->address) ? IPV4_LOOPBACK : IPV6_LOOPBACK_END);

	return steered && steered->port == peer->port && is_loopback(peer->address) && is_gateways_address ? steered : NULL;
}

// The gateway serves only sources that were reported so. Only a packet knows its source for sure.
INLINE void report_steered(struct member *member, struct steered *steered, struct endpoint *from)
{
	void *ring = bpf_map_lookup_elem(&rings, &member->id);
	struct {
		struct event event;
		u32 to[4], from[4];
	} record = {
		{ .time = bpf_ktime_get_boot_ns(), .actor = steered->actor, .pid = steered->pid, .thread = from->port,
		  .number = steered->to.port, .kind = KIND_STEERED, .detail = steered->to.protocol,
		  .first_length = sizeof(record.to), .second_length = sizeof(record.from) },
	};

	__builtin_memcpy(record.to, steered->to.address, sizeof(record.to));
	__builtin_memcpy(record.from, from->address, sizeof(record.from));
	steered->is_reported = true;
	if (!ring || is_nearly_full(ring) || bpf_ringbuf_output(ring, &record, sizeof(record), 0))
		count_loss(member->session);
}

#define SET_IPV4(context, to) (FIELD(context, user_ip4) = (to).address[3])
#define SET_IPV6(context, to)                                                                           \
	(FIELD(context, user_ip6[0]) = (to).address[0], FIELD(context, user_ip6[1]) = (to).address[1], \
	 FIELD(context, user_ip6[2]) = (to).address[2], FIELD(context, user_ip6[3]) = (to).address[3])
#define SET_PORT(context, to) (FIELD(context, user_port) = __builtin_bswap16((to).port))
