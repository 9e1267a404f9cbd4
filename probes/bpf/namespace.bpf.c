// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The namespace back end: mounts refuse, and these tracepoints record.
#define TRACES_SYSTEM_CALLS
#include "limited.h"
#include "processes.h"
#include "reads.h"
#include "trace_sockets.h"
#include "unix_guard.h"

// The form by perf passes NULL.
INLINE void *registers_of(u64 *context)
{
	return context ? (void *)context[0] : bpf_task_pt_regs(bpf_get_current_task_btf());
}

INLINE void take_arguments(struct work *w, void *registers)
{
	w->arguments[0] = 0;
	w->arguments[1] = ARGUMENT_1(registers);
	w->arguments[2] = ARGUMENT_2(registers);
	w->arguments[3] = ARGUMENT_3(registers);
	w->arguments[4] = ARGUMENT_4(registers);
	w->arguments[5] = ARGUMENT_5(registers);
	w->arguments[6] = ARGUMENT_6(registers);
}

INLINE bool overwrites_state(const struct call *call)
{
	return call->operation == OP_RENAME || sets_attribute(call);
}

TRACEPOINT(call_enter, raw_syscalls, sys_enter)
{
	MEMBERS_ONLY(member);
	void *registers = registers_of(context);
	const struct call *call = call_numbered(CALL_NUMBER(registers));

	bool is_audited = member.session->is_audited && !member.follow;
	if (!call || !(overwrites_state(call) || (call->operation == OP_EXEC && is_audited)))
		return 0;

	struct work *w = begin(&member);
	if (!w) {
		u32 thread = READ(bpf_get_current_task(), pid);

		bpf_map_delete_elem(&before, &thread);
		return 0;
	}
	take_arguments(w, registers);
	if (call->operation == OP_EXEC)
		audit_program(w, call);
	else
		note_before(w, call);
	finish(w);
	return 0;
}

// How a read-only mount, a mask or Landlock says no.
INLINE bool may_be_denial(s64 result)
{
	return result == -EROFS || result == -EACCES || result == -EPERM || result == -EXDEV || result == -EBUSY ||
	       result == -ECONNREFUSED;
}

INLINE u64 open_flags(struct work *w, const struct call *call)
{
	u64 flags = argument(w, call->flags);

	if (call->operation == OP_CREAT)
		return O_CREAT | O_TRUNC | 1;
	if (call->operation == OP_OPENAT2)
		bpf_probe_read_user(&flags, sizeof(flags), (void *)flags);
	return flags;
}

GLOBAL int trace_file_call(struct work *w, u64 number)
{
	const struct call *call = call_numbered(number);

	if (!w || !call)
		return 0;
	forget_before(w);
	if (overwrites_state(call))
		recall_before(w);

	u8 operation = call->operation;
	u64 flags = argument(w, call->flags);
	if (operation <= OP_OPENAT2)
		trace_open(w, call, open_flags(w, call));
	else if (operation == OP_MMAP || operation == OP_EXEC || operation == OP_LOOK)
		trace_refused_use(w, call);
	else if (operation == OP_RENAME || operation == OP_LINK)
		trace_pair(w, call, operation == OP_RENAME ? KIND_RENAME : KIND_LINK);
	else if (operation == OP_UNLINK || operation == OP_RMDIR)
		trace_name(w, call, KIND_DELETE, operation == OP_RMDIR || flags & AT_REMOVEDIR ? S_IFDIR : 0);
	else if (operation == OP_MKDIR || operation == OP_SYMLINK)
		trace_name(w, call, KIND_CREATE, operation == OP_MKDIR ? S_IFDIR : S_IFLNK);
	else if (operation == OP_MKNOD)
		trace_name(w, call, KIND_CREATE, flags & S_IFMT ?: S_IFREG);
	else if (operation == OP_TRUNCATE)
		trace_object(w, call, KIND_WRITE, 0);
	else
		trace_object(w, call, KIND_ATTR, operation == OP_IOCTL ? ATTRIBUTE_EXTENDED : operation - OP_CHMOD);
	return 0;
}

// The frequent calls are sorted out here, before a workspace is claimed. True if the call needs no more.
INLINE bool handle_common_call(struct member *member, const struct call *call, void *registers, s64 result)
{
	u64 first = ARGUMENT_1(registers), second = ARGUMENT_2(registers), third = ARGUMENT_3(registers);
	u64 fourth = ARGUMENT_4(registers), fifth = ARGUMENT_5(registers);
	u32 command = second;
	bool failed = result < 0;

	switch (call->operation) {
	case OP_OPEN:
	case OP_OPENAT2:
		if (!failed) {
			struct file *file = file_at(result);

			remember_child(READ(file, f_path.dentry));
			record_read(member, file);
		}
		return !failed && !member->session->is_audited && call->operation == OP_OPEN &&
		       !((call->descriptor ? third : second) & (O_ACCMODE | O_CREAT | O_TRUNC));
	case OP_WRITE:
		if (result > 0)
			record_content(member, file_at(call->descriptor == 1 ? first : third), KIND_WRITE);
		return true;
	case OP_MMAP:
		if (!failed && fourth & MAP_SHARED)
			record_content(member, file_at(fifth), KIND_MAP);
		// A noexec mount refuses the loader with EPERM.
		return result != -EPERM;
	case OP_IOCTL:
		if (!failed && (command == FICLONE || command == FICLONERANGE))
			record_content(member, file_at(first), KIND_WRITE);
		return command != FS_IOC_SETFLAGS && command != FS_IOC_FSSETXATTR;
	case OP_LOOK:
		return result != -EACCES;
	case OP_EXEC:
		return !failed;
	case OP_UNSEEN:
		return true;
	case OP_SENDTO:
		return !fifth;
	}
	return false;
}

INLINE void report_unseen(struct member *member, enum unseen what)
{
	struct work *w = first_time(member->id, current_actor(member), what) ? begin(member) : NULL;
	if (w) {
		emit(w, KIND_UNSEEN, what);
		finish(w);
	}
}

// A followed cgroup has no seccomp filter to keep some calls from it, and none of its mounts is a rule's.
INLINE bool is_followed_call(struct member *member, const struct call *call, s64 result)
{
	bool is_32_bit = is_32_bit_call();
	if (!is_32_bit && !(call && call->operation == OP_UNSEEN))
		return result >= 0;
	if (result >= 0)
		report_unseen(member, is_32_bit ? UNSEEN_32_BIT : UNSEEN_ASYNCHRONOUS);
	return false;
}

TRACEPOINT(call_exit, raw_syscalls, sys_exit)
{
	MEMBERS_ONLY(member);
	void *registers = registers_of(context);
	s64 result = CALL_RESULT(registers);
	u64 number = CALL_NUMBER(registers);
	const struct call *call = call_numbered(number);

	if (member.follow && !is_followed_call(&member, call, result))
		return 0;
	if (!call || (result < 0 && !may_be_denial(result)) || handle_common_call(&member, call, registers, result))
		return 0;

	struct sock *socket = call->operation >= OP_BIND ? unix_socket_at(ARGUMENT_1(registers)) : NULL;
	if (call->operation >= OP_BIND && !socket)
		return 0;

	struct work *w = begin(&member);
	if (!w)
		return 0;
	take_arguments(w, registers);
	w->result = result;
	if (socket)
		trace_socket(w, call->operation, socket);
	else
		trace_file_call(w, number);
	finish(w);
	return 0;
}
