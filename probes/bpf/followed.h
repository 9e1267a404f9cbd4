// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Cgroups that a session follows: their children join as they are made, and containers are entered.
#pragma once

#include "paths.h"

#define MAX_FOLLOWED 2048 // for each session
#define MAX_CGROUP_PATH 1024
#define SIGSTOP 19
#define CONMON 0x6e6f6d6e6f63 // "conmon"
#define LIBPOD 0x2d646f7062696c // "libpod-"

// Podman puts its monitor of each container beside the container. It is the engine's, and no member.
INLINE bool is_conmon(struct cgroup *cgroup)
{
	const char *name = READ(READ(cgroup, kn), name);
	u64 start = COPY(u64, name) << 8 >> 8;
	return start == CONMON || (start == LIBPOD && COPY(u64, name + 7) << 16 >> 16 == CONMON);
}

// Ids are unique only within a hierarchy, and that of cgroup v2 is number zero.
INLINE u64 unified_id(struct cgroup *cgroup)
{
	return READ(READ(cgroup, root), hierarchy_id) ? 0 : cgroup_id(cgroup);
}

INLINE void report_cgroup(struct member *member, u64 cgroup, const char *path)
{
	struct work *w = begin(member);
	if (!w)
		return;
	// The task that makes or removes it is no member.
	w->event = (struct event){ .was = cgroup };
	if (path) {
		u64 length = bpf_probe_read_kernel_str(w->lookup.text, MAX_CGROUP_PATH, path) - 1;
		OPAQUE(length);
		length &= MAX_CGROUP_PATH - 1;
		bpf_probe_read_kernel(prepend(w, length), length, w->lookup.text);
		close_subject(w);
	}
	emit(w, KIND_CGROUP, 0);
	finish(w);
}

// No process can enter the new cgroup before this has run.
SEC("tp_btf/cgroup_mkdir")
int follow_mkdir(u64 *context)
{
	struct cgroup *cgroup = COPY(struct cgroup *, &context[0]);
	struct member member;
	if (!join(&member, unified_id(READ(READ(cgroup, self.parent), cgroup))) || !member.follow)
		return 0;
	if (member.follow & FOLLOW_OWNED && is_conmon(cgroup))
		return 0;
	u64 id = cgroup_id(cgroup);
	struct session entry = { .id = member.id, .follow = member.follow };
	if ((s32)member.session->followed >= MAX_FOLLOWED || !enter_cgroup(id, &entry)) {
		count_loss(member.session);
		return 0;
	}
	__sync_fetch_and_add(&member.session->followed, 1);
	report_cgroup(&member, id, COPY(const char *, &context[1]));
	return 0;
}

SEC("tp_btf/cgroup_rmdir")
int follow_rmdir(u64 *context)
{
	u64 id = unified_id(COPY(struct cgroup *, &context[0]));
	struct member member;
	if (!join(&member, id) || !member.follow)
		return 0;
	bpf_map_delete_elem(&sessions, &id);
	__sync_fetch_and_add(&member.session->followed, -1);
	report_cgroup(&member, id, NULL);
	return 0;
}

// Whether the current task has another root folder than the first process of that namespace, as in a container.
GLOBAL int has_own_root(u32 pid_namespace)
{
	struct task_struct *task = bpf_get_current_task();
	struct upid *number = pid_in(task, pid_namespace);
	return READ(READ(task, fs), root.dentry) != READ(READ(READ(READ(number, ns), child_reaper), fs), root.dentry);
}

// At an exec in a followed cgroup. False if that is still the runtime, which sets a container up.
INLINE bool enter_container(struct member *member)
{
	struct task_struct *task = bpf_get_current_task();
	bool is_from_outside = !current_actor(member);
	if (!has_own_root(member->session->pid_namespace))
		return !(is_from_outside && member->follow & FOLLOW_CONTAINERS);
	if (!first_time(member->id, 0, cgroup_of(task)) && !is_from_outside)
		return true;
	void *ring = bpf_map_lookup_elem(&rings, &member->id);
	struct work *w = ring ? begin(member) : NULL;
	if (!w)
		return true;
	// Its network is new, and the gateway must listen there first. The monitor then continues it.
	bool waits = is_from_outside && member->follow & FOLLOW_OWNED && member->session->network.tcp_port;
	waits = waits && !is_nearly_full(ring) && !bpf_send_signal(SIGSTOP);
	w->event.was = cgroup_of(task);
	judge(w, READ(READ(task, fs), root.dentry), ACTION_READ);
	emit(w, KIND_ENTRY, waits);
	finish(w);
	return true;
}
