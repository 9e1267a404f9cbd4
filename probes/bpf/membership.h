// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which session a cgroup belongs to, if any. Every program asks this first.
#pragma once
#include "compat.h"
#include "events.h"

#define MAX_CGROUPS 16384

MAP(sessions, BPF_MAP_TYPE_HASH, u64, struct session, MAX_CGROUPS);
// By the low bits of a cgroup's id: whether one with those has ever been in `sessions`. Nothing clears a slot.
MAP(used_slots, BPF_MAP_TYPE_ARRAY, u32, u8, SLOTS_FOR_CGROUPS);

struct member {
	u64 id;
	struct session *session;
	u32 follow;
};

INLINE u8 *slot_of(u64 cgroup)
{
	u32 number = cgroup % SLOTS_FOR_CGROUPS;

	return bpf_map_lookup_elem(&used_slots, &number);
}

// As `Pins.enter` does it.
INLINE bool enter_cgroup(u64 cgroup, struct session *entry)
{
	u8 *slot = slot_of(cgroup);

	if (slot)
		*slot = true;
	return !bpf_map_update_elem(&sessions, &cgroup, entry, 0);
}

// The task's own cgroup is the whole test: a session's has no children, and followed.h enters each child of
// a followed one.
INLINE bool join(struct member *member, u64 cgroup)
{
	u8 *slot = slot_of(cgroup);

	// Each system call on the host may come here, and an array takes no call to read.
	if (slot && !*slot)
		return false;

	struct session *entry = bpf_map_lookup_elem(&sessions, &cgroup);
	if (!entry)
		return false;
	*member = (struct member){ entry->id, entry, entry->follow };
	if (member->follow)
		member->session = bpf_map_lookup_elem(&sessions, &entry->id);
	return member->session;
}

// The key of its tables of rules and addresses. A session has a second pair for the cgroups that it follows.
INLINE u64 tables_of(struct member *member)
{
	return member->id | (u64)member->follow << 63;
}

INLINE u64 current_cgroup(void)
{
	return HAS_DIRECT_LOADS ? cgroup_of(bpf_get_current_task()) : bpf_get_current_cgroup_id();
}

// The first line of every program.
#define MEMBERS_ONLY(member)                             \
	struct member member;                            \
	if (!join(&member, current_cgroup()))            \
		return 0
