// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the kernel hands a cgroup's network programs, and how a packet's addresses are read.
#pragma once
#include "bpf.h"

#define PERMIT 1
#define REFUSE 0
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define DNS_PORT 53
#define IPV4_MAPPED 0xffff0000
#define IPV4_LOOPBACK 0x0100007f
#define IPV6_LOOPBACK_END 0x01000000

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
	u32 len, unused[9], ifindex, more_unused[31];
	struct bpf_sock *sk;
};

// The kernel takes context reads only in their plain form.
#define FIELD(context, name) (*(volatile u32 *)&(context)->name)
#define SOCKET(context) (*(struct bpf_sock *volatile *)&(context)->sk)
#define IPV4(context, name) { 0, 0, IPV4_MAPPED, FIELD(context, name) }
#define IPV6(context, name) \
	{ FIELD(context, name[0]), FIELD(context, name[1]), FIELD(context, name[2]), FIELD(context, name[3]) }
#define USER_PORT(context) __builtin_bswap16(FIELD(context, user_port))

struct endpoint {
	u32 address[4];
	u32 port, protocol;
};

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

INLINE struct bpf_sock *socket_of(struct __sk_buff *packet)
{
	struct bpf_sock *socket = SOCKET(packet);

	return socket ? bpf_sk_fullsock(socket) : NULL;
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
	from->address[2] = to->address[2] = IPV4_MAPPED;
	return bpf_skb_load_bytes(packet, 12, &from->address[3], 4) || bpf_skb_load_bytes(packet, 16, &to->address[3], 4) ?
		       0 : 4 * (start[0] & 15);
}

// False unless it is TCP or UDP.
INLINE bool read_ports(void *packet, u32 offset, struct endpoint *from, struct endpoint *to)
{
	u16 ports[2];

	if ((to->protocol != IPPROTO_TCP && to->protocol != IPPROTO_UDP) ||
	    bpf_skb_load_bytes(packet, offset, ports, sizeof(ports)))
		return false;
	from->port = __builtin_bswap16(ports[0]);
	to->port = __builtin_bswap16(ports[1]);
	return true;
}
