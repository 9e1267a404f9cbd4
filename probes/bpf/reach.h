// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which IP addresses a session may reach when its network is limited.
#pragma once
#include "packets.h"
#include "session.h"

#define CURRENT_NAMESPACE -1
#define MAX_SHARING_A_PORT 257

struct address_table {
	int (*type)[BPF_MAP_TYPE_HASH];
	int (*max_entries)[1];
	int (*key_size)[sizeof(struct address_key)];
	int (*value_size)[sizeof(u32)];
};

MAP_PER_SESSION(addresses, address_table);

INLINE enum reach listed_as(struct member *member, const u32 *address, u32 port)
{
	struct address_key key = { { address[0], address[1], address[2], address[3] }, port };
	u64 tables = tables_of(member);
	void *table = bpf_map_lookup_elem(&addresses, &tables);
	u32 *reach = table ? bpf_map_lookup_elem(table, &key) : NULL;

	return reach ? *reach : REACH_REFUSED;
}

// The socket that the packets would arrive at. A UDP socket may be connected to their source.
INLINE void *socket_at(void *context, struct endpoint *from, struct endpoint *to)
{
	u16 port = __builtin_bswap16(to->port), source_port = __builtin_bswap16(from->port);
	struct {
		u32 source, destination;
		u16 source_port, port;
	} v4 = { from->address[3], to->address[3], source_port, port };
	struct {
		u32 source[4], destination[4];
		u16 source_port, port;
	} v6 = { { from->address[0], from->address[1], from->address[2], from->address[3] },
		 { 0, 0, 0, IPV6_LOOPBACK_END }, source_port, port };

	if (to->protocol == IPPROTO_TCP)
		return is_ipv4(to->address) ? bpf_sk_lookup_tcp(context, &v4, sizeof(v4), CURRENT_NAMESPACE, 0) :
					      bpf_sk_lookup_tcp(context, &v6, sizeof(v6), CURRENT_NAMESPACE, 0);
	return is_ipv4(to->address) ? bpf_sk_lookup_udp(context, &v4, sizeof(v4), CURRENT_NAMESPACE, 0) :
				      bpf_sk_lookup_udp(context, &v6, sizeof(v6), CURRENT_NAMESPACE, 0);
}

GLOBAL int is_part_of(u64 cgroup, u64 owner)
{
	struct session *entry = cgroup == owner ? NULL : bpf_map_lookup_elem(&sessions, &cgroup);
	return (entry ? entry->id : cgroup) == owner;
}

// With SO_REUSEPORT the packets may go to any socket of a group, so each must be the cgroup's.
GLOBAL int is_own_socket(u64 address, u64 cgroup)
{
	struct sock *socket = (void *)address;
	struct sock_reuseport *group = READ(socket, sk_reuseport_cb);
	struct sock **members = (void *)group + FIELD_OFFSET(struct sock_reuseport, socks);
	u32 count = group ? READ(group, num_socks) : 0;

	for (u32 index = 0; index < MAX_SHARING_A_PORT; index++) {
		if (!is_part_of(cgroup_id(READ(socket, sk_cgrp_data.cgroup)), cgroup))
			return false;
		OPAQUE(count);
		if (index >= count)
			return true;
		socket = LOAD(struct sock *, members + index);
	}
	return false;
}

// Only on loopback: a listener on all addresses would seem to answer for every host.
INLINE enum reach reach_on_loopback(u64 cgroup, void *context, struct endpoint *from, struct endpoint *to)
{
	void *found = socket_at(context, from, to);

	if (!found)
		return REACH_NOBODY;

	// Read so, it is a number, which may be followed.
	void *spilled = found;
	bool is_own = is_own_socket(COPY(u64, &spilled), cgroup);

	bpf_sk_release(found);
	return is_own ? REACH_DIRECT : REACH_REFUSED;
}

// Once a gateway has died, anyone may take its port.
INLINE bool is_gateways(struct member *member, void *context, struct endpoint *from, struct endpoint *to)
{
	return reach_on_loopback(member->session->network.gateway_cgroup, context, from, to) == REACH_DIRECT;
}

// On the loopback address of the same family.
INLINE struct endpoint on_loopback(struct endpoint *like, u32 port)
{
	bool is_four = is_ipv4(like->address);

	return (struct endpoint){ { 0, 0, is_four ? IPV4_MAPPED : 0, is_four ? IPV4_LOOPBACK : IPV6_LOOPBACK_END },
				  port, like->protocol };
}

INLINE enum reach reach_of(struct member *member, void *context, struct endpoint *to, u16 source_port)
{
	enum reach listed = listed_as(member, to->address, to->port);
	bool is_stream = to->protocol == IPPROTO_TCP;
	struct endpoint from = on_loopback(to, is_stream ? 0 : source_port);

	if (listed == REACH_GATEWAY && is_stream)
		return is_gateways(member, context, &from, to) ? REACH_GATEWAY : REACH_NOBODY;
	if (listed == REACH_DIRECT || !member->session->limits_network || listed_as(member, to->address, PORT_ANY))
		return REACH_DIRECT;
	if (!is_loopback(to->address))
		return REACH_REFUSED;
	return reach_on_loopback(member->id, context, &from, to);
}
