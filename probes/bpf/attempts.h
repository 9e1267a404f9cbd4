// SPDX-License-Identifier: MIT OR GPL-2.0-only
// An IP connect whose outcome is open. It is kept with the socket, since the outcome comes in any task.
#pragma once
#include "reach.h"

struct attempt {
	u64 session; // zero once the outcome is told
	u32 actor;
	struct endpoint to;
};

struct {
	int (*type)[BPF_MAP_TYPE_SK_STORAGE];
	int (*map_flags)[BPF_F_NO_PREALLOC];
	int *key;
	struct attempt *value;
} attempts SEC(".maps");

// Only a session's sockets have one.
INLINE struct attempt *open_attempt(void *socket)
{
	struct attempt *attempt = socket ? bpf_sk_storage_get(&attempts, socket, NULL, 0) : NULL;

	return attempt && attempt->session ? attempt : NULL;
}

INLINE u64 fingerprint_of(struct endpoint *to)
{
	u64 hash = to->port;

	for (int word = 0; word < 4; word++)
		hash = mix(hash, to->address[word]);
	return hash;
}

// It takes no workspace: it may have interrupted a probe, or a task of no session.
INLINE void close_attempt(struct attempt *attempt, enum kind kind, u32 detail)
{
	struct member member;

	if (!join(&member, attempt->session))
		return;
	attempt->session = 0;
	void *ring = bpf_map_lookup_elem(&rings, &member.id);
	struct {
		struct event event;
		u32 address[4];
	} record = {
		{ .time = bpf_ktime_get_boot_ns(), .actor = attempt->actor, .number = attempt->to.port, .kind = kind,
		  .detail = detail, .first_length = sizeof(record.address) },
	};
	__builtin_memcpy(record.address, attempt->to.address, sizeof(record.address));
	u64 subject = mix(fingerprint_of(&attempt->to), kind << 16 | detail);
	bool has_room = ring && (!is_nearly_full(ring) || first_time(member.id, attempt->actor, subject));
	if (!has_room || bpf_ringbuf_output(ring, &record, sizeof(record), 0))
		count_loss(member.session);
}

// A TCP socket that is closed or used again before it was established has failed.
INLINE void abandon_attempt(struct attempt *attempt)
{
	if (attempt && attempt->to.protocol == IPPROTO_TCP)
		close_attempt(attempt, KIND_CONNECT_RESULT, false);
}

// NULL if there is no memory for it.
INLINE struct attempt *begin_attempt(struct member *member, void *socket, struct endpoint *to)
{
	struct attempt *attempt = bpf_sk_storage_get(&attempts, socket, NULL, BPF_SK_STORAGE_GET_F_CREATE);

	if (!attempt)
		return NULL;
	abandon_attempt(attempt);
	attempt->session = member->id;
	attempt->actor = current_actor(member);
	attempt->to = *to;
	return attempt;
}
