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
#define MAX_SHARING_A_PORT 257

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

INLINE bool is_loopback(const u32 *address)
{
	if (is_ipv4(address))
		return (address[3] & 0xff) == 127;
	return !address[0] && !address[1] && !address[2] && !(address[3] & ~IPV6_LOOPBACK_END);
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

// With SO_REUSEPORT the packets may go to any socket of a group, so each must be the session's.
GLOBAL int is_own_socket(u64 address, u64 session)
{
	struct sock *socket = (void *)address;
	struct sock_reuseport *group = READ(socket, sk_reuseport_cb);
	struct sock **members = (void *)group + FIELD_OFFSET(struct sock_reuseport, socks);
	u32 count = group ? READ(group, num_socks) : 0;

	for (u32 index = 0; index < MAX_SHARING_A_PORT; index++) {
		if (cgroup_id(READ(socket, sk_cgrp_data.cgroup)) != session)
			return false;
		OPAQUE(count);
		if (index >= count)
			return true;
		socket = LOAD(struct sock *, members + index);
	}
	return false;
}

// Only on loopback: a listener on all addresses would seem to answer for every host.
INLINE enum reach reach_on_loopback(u64 session, void *context, struct endpoint *from, struct endpoint *to)
{
	void *found = socket_at(context, from, to);

	if (!found)
		return REACH_NOBODY;

	// Read so, it is a number, which may be followed.
	void *spilled = found;
	bool is_own = is_own_socket(COPY(u64, &spilled), session);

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
	if (!is_loopback(to->address))
		return REACH_REFUSED;

	bool is_stream = to->protocol == IPPROTO_TCP;
	struct endpoint from = { { 0, 0, 0, is_ipv4(to->address) ? IPV4_LOOPBACK : IPV6_LOOPBACK_END },
				 is_stream ? 0 : source_port };
	enum reach reach = reach_on_loopback(member->id, context, &from, to);

	return reach == REACH_NOBODY && !is_stream ? REACH_REFUSED : reach;
}
