// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which IP addresses a session may reach when its network is limited.
#pragma once
#include "session.h"

#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define IPV4_MAPPED 0xffff0000
#define IPV4_LOOPBACK 0x0100007f
#define IPV6_LOOPBACK_END 0x01000000
#define CURRENT_NAMESPACE -1

struct endpoint {
	u32 address[4];
	u32 port, protocol;
};

struct address_table {
	int (*type)[BPF_MAP_TYPE_HASH];
	int (*max_entries)[1];
	int (*key_size)[sizeof(struct address_key)];
	int (*value_size)[sizeof(u32)];
};

MAP_PER_SESSION(addresses, address_table);

INLINE enum reach listed_as(u64 session, const u32 *address, u32 port)
{
	struct address_key key = { { address[0], address[1], address[2], address[3] }, port };
	void *table = bpf_map_lookup_elem(&addresses, &session);
	u32 *reach = table ? bpf_map_lookup_elem(table, &key) : NULL;

	return reach ? *reach : REACH_REFUSED;
}

INLINE bool is_ipv4(const u32 *address)
{
	return !address[0] && !address[1] && address[2] == IPV4_MAPPED;
}

// A connect to "::" goes to "::1".
INLINE bool is_loopback(const u32 *address)
{
	if (is_ipv4(address))
		return (address[3] & 0xff) == 127;
	return !address[0] && !address[1] && !address[2] && !(address[3] & ~IPV6_LOOPBACK_END);
}

// The socket that the packets would arrive at. "source_port" finds a UDP socket that is connected to the sender.
INLINE void *socket_at(void *context, struct endpoint *to, u16 source_port)
{
	u16 port = __builtin_bswap16(to->port), from = to->protocol == IPPROTO_UDP ? __builtin_bswap16(source_port) : 0;
	struct {
		u32 source, destination;
		u16 source_port, port;
	} v4 = { IPV4_LOOPBACK, to->address[3], from, port };
	struct {
		u32 source[4], destination[4];
		u16 source_port, port;
	} v6 = { { 0, 0, 0, IPV6_LOOPBACK_END }, { 0, 0, 0, IPV6_LOOPBACK_END }, from, port };

	if (to->protocol == IPPROTO_TCP)
		return is_ipv4(to->address) ? bpf_sk_lookup_tcp(context, &v4, sizeof(v4), CURRENT_NAMESPACE, 0) :
					      bpf_sk_lookup_tcp(context, &v6, sizeof(v6), CURRENT_NAMESPACE, 0);
	return is_ipv4(to->address) ? bpf_sk_lookup_udp(context, &v4, sizeof(v4), CURRENT_NAMESPACE, 0) :
				      bpf_sk_lookup_udp(context, &v6, sizeof(v6), CURRENT_NAMESPACE, 0);
}

// Only on loopback: a listener on all addresses would seem to answer for every host.
INLINE enum reach reach_on_loopback(struct member *member, void *context, struct endpoint *to, u16 source_port)
{
	void *found = socket_at(context, to, source_port);

	if (!found)
		return to->protocol == IPPROTO_TCP ? REACH_NOBODY : REACH_REFUSED;

	// Read so, it is a number, which may be followed.
	void *spilled = found;
	struct sock *socket = LOAD(struct sock *, &spilled);
	bool is_own = cgroup_id(READ(socket, sk_cgrp_data.cgroup)) == member->id;

	bpf_sk_release(found);
	return is_own ? REACH_DIRECT : REACH_REFUSED;
}

INLINE enum reach reach_of(struct member *member, void *context, struct endpoint *to, u16 source_port)
{
	enum reach listed = listed_as(member->id, to->address, to->port);

	if (listed == REACH_GATEWAY && to->protocol != IPPROTO_TCP)
		listed = REACH_REFUSED;
	if (listed)
		return listed;
	if (!member->session->limits_network || listed_as(member->id, to->address, PORT_ANY))
		return REACH_DIRECT;
	return is_loopback(to->address) ? reach_on_loopback(member, context, to, source_port) : REACH_REFUSED;
}
