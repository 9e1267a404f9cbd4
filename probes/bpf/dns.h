// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Passes on the DNS answers that a session receives, so that its connects can be given their names.
#pragma once
#include "attempts.h"

#define MAX_ANSWER 1232 // what servers keep a datagram to; of a longer one, the first records
#define DNS_HEADER 12
#define UDP_HEADER 8
#define TCP_DATA_OFFSET 12

struct dns_record {
	struct event event;
	u32 server[4];
	u8 message[MAX_ANSWER];
};

INLINE u32 actor_of(struct bpf_sock *socket)
{
	struct attempt *attempt = socket ? bpf_sk_storage_get(&attempts, socket, NULL, 0) : NULL;

	return attempt ? attempt->actor : 0;
}

SEC("cgroup_skb/ingress")
int ip_dns_answer(struct __sk_buff *packet)
{
	struct member member;
	struct endpoint from = {}, to = {};
	u8 data_offset = 0;

	if (!join(&member, bpf_skb_cgroup_id(packet)))
		return PERMIT;

	u32 start = read_addresses(packet, &from, &to);
	if (!start || !read_ports(packet, start, &from, &to) || from.port != DNS_PORT)
		return PERMIT;
	bpf_skb_load_bytes(packet, start + TCP_DATA_OFFSET, &data_offset, 1);
	start += to.protocol == IPPROTO_UDP ? UDP_HEADER : 4 * (data_offset >> 4);

	s64 length = (s64)FIELD(packet, len) - start;
	if (length > MAX_ANSWER)
		length = MAX_ANSWER;
	OPAQUE(length);
	if (length < DNS_HEADER || length > MAX_ANSWER)
		return PERMIT;

	u32 actor = actor_of(socket_of(packet));
	void *ring = bpf_map_lookup_elem(&rings, &member.id);
	struct dns_record *record = ring && !is_nearly_full(ring) ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : NULL;
	if (!record) {
		count_loss(member.session);
		return PERMIT;
	}
	record->event = (struct event){ .time = bpf_ktime_get_boot_ns(), .actor = actor, .kind = KIND_DNS_ANSWER,
					.detail = to.protocol, .first_length = sizeof(record->server) };
	__builtin_memcpy(record->server, from.address, sizeof(record->server));
	if (!bpf_skb_load_bytes(packet, start, record->message, length))
		record->event.second_length = length;
	bpf_ringbuf_submit(record, 0);
	return PERMIT;
}
