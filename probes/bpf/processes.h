// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Execs and exits. Each exec gets the session's next id, which forks inherit, so no id is a pid.
#pragma once
#include "followed.h"

#define SIGNAL_GROUP_EXIT 0x4
#define DUMPED_CORE 0x80

INLINE void track(struct member *member, u32 pid, u32 exec, bool forked)
{
	struct process_key key = { member->id, pid };
	struct process process = { exec, forked };

	if (bpf_map_update_elem(&processes, &key, &process, 0))
		count_loss(member->session);
}

// Runs in the parent, before the child can. Unlike sched_process_fork, it is never preempted.
SEC("tp_btf/sched_wakeup_new")
int process_fork(u64 *context)
{
	MEMBERS_ONLY(member);
	struct task_struct *child = (void *)context[0];

	if (READ(child, pid) == READ(child, tgid))
		track(&member, pid_of(member.session, child), current_actor(&member), true);
	return 0;
}

INLINE void add_arguments(struct work *w, struct mm_struct *memory)
{
	unsigned long start = READ(memory, arg_start);
	u64 length = READ(memory, arg_end) - start;

	if (length > MAX_ARGV) {
		length = MAX_ARGV;
		w->event.flags |= FLAG_ARGV_CUT;
	}
	OPAQUE(length);
	if (length > MAX_ARGV || bpf_probe_read_user(w->buffer + EVENT_TOP, length, (void *)start)) {
		length = 0;
		w->event.flags |= FLAG_ARGV_CUT;
	}
	w->argv_length = length;
}

TRACEPOINT(process_exec, sched, sched_process_exec)
{
	MEMBERS_ONLY(member);
	if (member.follow && !enter_container(&member))
		return 0;
	struct task_struct *task = bpf_get_current_task();
	u32 exec = __sync_fetch_and_add(&member.session->last_exec, 1) + 1;
	struct work *w = begin(&member);

	if (w) {
		w->event.number = w->event.actor;
		w->event.actor = exec;
		w->event.was = w->follow ? cgroup_of(task) : 0;
		add_arguments(w, READ(task, mm));
		w->needs_no_verdict = true;
		judge(w, READ(READ(task, fs), pwd.dentry), ACTION_READ);
		judge(w, READ(READ(READ(task, mm), exe_file), f_path.dentry), ACTION_EXEC);
		emit(w, KIND_EXEC, 0);
		finish(w);
	}
	track(&member, pid_of(member.session, task), exec, false);
	return 0;
}

// The kernel writes a core file by no system call. Security hooks see it all the same.
INLINE void report_core_dump(struct member *member, struct task_struct *task, u32 exec)
{
#ifdef TRACES_SYSTEM_CALLS
	struct work *w = begin(member);

	if (!w)
		return;
	w->event.actor = exec;
	judge(w, READ(READ(task, fs), pwd.dentry), ACTION_WRITE);
	emit(w, KIND_CORE_DUMP, 0);
	finish(w);
#endif
}

TRACEPOINT(process_exit, sched, sched_process_exit)
{
	MEMBERS_ONLY(member);
	struct task_struct *task = bpf_get_current_task();
	struct signal_struct *group = READ(task, signal);

#ifndef TRACES_SYSTEM_CALLS
	if (take_pending())
		count_loss(member.session);
#endif
	if (READ(group, live.counter))
		return 0;

	struct process_key key = { member.id, pid_of(member.session, task) };
	struct process *process = bpf_map_lookup_elem(&processes, &key);
	if (!process)
		return 0;

	u32 exec = process->exec;
	bool forked = process->forked;
	// Two threads can both see the group dead. The one that removes the entry reports.
	if (bpf_map_delete_elem(&processes, &key))
		return 0;
	if (READ(group, group_exit_code) & DUMPED_CORE)
		report_core_dump(&member, task, exec);
	if (forked)
		return 0;

	struct work *w = begin(&member);
	if (!w)
		return 0;
	w->event.actor = exec;
	if (READ(group, flags) & SIGNAL_GROUP_EXIT)
		w->event.number = READ(group, group_exit_code);
	else
		w->event.number = READ(task, exit_code);
	emit(w, KIND_EXIT, 0);
	finish(w);
	return 0;
}
