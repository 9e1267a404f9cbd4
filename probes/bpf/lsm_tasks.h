// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A session may not signal, trace or adjust a process outside it, nor its own init.
#pragma once
#include "lsm.h"

#define PTRACE_MODE_ATTACH 0x2
#define F_SETOWN 8
#define F_SETOWN_EX 15
#define PIDTYPE_TGID 1
#define PIDTYPE_PGID 2

INLINE bool is_within_reach(struct member *member, struct task_struct *target)
{
	u32 init = member->session->init_pid;

	if (cgroup_of(target) != member->id)
		return false;
	return pid_of(member->session, target) != init || pid_of(member->session, bpf_get_current_task()) == init;
}

INLINE int refuse_reach(struct member *member, u32 pid, enum action action)
{
	struct work *w = begin(member);

	if (w) {
		w->event.number = pid;
		emit(w, KIND_DENIED, action);
		finish(w);
	}
	return -EPERM;
}

INLINE int require_reach(struct member *member, struct task_struct *target, enum action action)
{
	if (is_within_reach(member, target))
		return 0;
	return refuse_reach(member, pid_of(member->session, target), action);
}

SEC("lsm/task_kill")
int task_kill(u64 *context)
{
	OWN_MEMBERS_ONLY(member);
	// Signal zero only asks whether a process exists. With credentials, the sender is a driver.
	if (!(int)context[2] || OPTIONAL_ARGUMENT(struct cred, 3))
		return 0;
	return refusal(require_reach(&member, ARGUMENT(struct task_struct, 0), ACTION_SIGNAL));
}

SEC("lsm/ptrace_access_check")
int ptrace_access_check(u64 *context)
{
	OWN_MEMBERS_ONLY(member);
	struct task_struct *target = ARGUMENT(struct task_struct, 0);

	// "ps" asks to read every process and does without. That is refused, but is no news.
	if (!(context[1] & PTRACE_MODE_ATTACH))
		return refusal(is_within_reach(&member, target) ? 0 : -EACCES);
	return refusal(require_reach(&member, target, ACTION_TRACE));
}

#define ADJUST_HOOK(name)                                                                              \
	SEC("lsm/" #name)                                                                              \
	int name(u64 *context)                                                                         \
	{                                                                                              \
		OWN_MEMBERS_ONLY(member);                                                              \
		return refusal(require_reach(&member, ARGUMENT(struct task_struct, 0), ACTION_ADJUST)); \
	}

// A lowered CPU limit kills as surely as a signal.
ADJUST_HOOK(task_setrlimit)
ADJUST_HOOK(task_setnice)
ADJUST_HOOK(task_setscheduler)
ADJUST_HOOK(task_setioprio)

// The number of the caller's process, or process group, in the caller's own namespace.
INLINE int own_number(int type)
{
	struct task_struct *task = bpf_get_current_task();
	struct pid *pid = type == PIDTYPE_TGID ? READ(READ(task, signal), pids[PIDTYPE_TGID]) :
						 READ(READ(task, signal), pids[PIDTYPE_PGID]);
	u32 level = READ(READ(task, thread_pid), level);

	if (level > READ(pid, level) || cgroup_of(task_with(pid)) != cgroup_of(task))
		return 0;
	return READ(pid_at_level(pid, level), nr);
}

// A descriptor's owner gets its SIGIO, and F_SETSIG makes that any signal. The sender is then whoever
// causes the I/O, so the choice of owner is the only moment at which the session can be told apart.
SEC("lsm/file_fcntl")
int file_fcntl(u64 *context)
{
	OWN_MEMBERS_ONLY(member);
	u32 command = context[1];
	int owner = context[2];

	if (command == F_SETOWN_EX)
		return -EPERM;
	if (command != F_SETOWN || !owner || owner == own_number(PIDTYPE_TGID) || owner == -own_number(PIDTYPE_PGID))
		return 0;
	return refusal(refuse_reach(&member, owner < 0 ? -owner : owner, ACTION_SIGNAL));
}
