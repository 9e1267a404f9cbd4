// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which programs may run.
#pragma once
#include "followed.h"
#include "lsm_exempt.h"

static long find_last_name(u32 round, struct loop *loop)
{
	struct lookup *l = &loop->w->lookup;
	u64 before = l->position - 1;
	OPAQUE(before);
	if (!l->position || l->text[before & TEXT_END] == '/')
		return LOOP_DONE;
	l->position--;
	return LOOP_ON;
}

// The verdict of a rule for the last name of a path, or zero. The table has such a name as "@name" on device
// zero. The event stays as it was.
GLOBAL int judge_name(struct work *w, u64 path)
{
	if (!w)
		return 0;
	struct lookup *l = &w->lookup;
	struct loop loop = { w };
	u32 end = l->position = bpf_probe_read_kernel_str(l->text, TEXT_END, (void *)path) - 1;
	bpf_loop(MAX_NAME, find_last_name, &loop, 0);
	u64 start = l->position, length = end - start;
	OPAQUE(start);
	OPAQUE(length);
	length &= MAX_NAME;
	bpf_probe_read_kernel(prepend(w, length), length, l->text + (start & TEXT_END));
	*prepend(w, 1) = '@';
	judge_subject(w, 0);
	w->cursor = EVENT_TOP;
	w->event.first_length = 0;
	return w->verdicts[ACTION_EXEC] & VERDICT_FINAL ? w->verdicts[ACTION_EXEC] : 0;
}

// A container has programs of its own, which a rule knows by the name of their file or of a link to it.
INLINE u32 judge_program(struct work *w, struct session *session, struct file *file, const char *spelt)
{
	struct dentry *program = READ(file, f_path.dentry);
	u32 by_name = 0;
	if (w->follow && has_own_root(session->pid_namespace)) {
		by_name = judge_name(w, (u64)READ(program, d_name.name));
		if (!by_name && spelt)
			by_name = judge_name(w, (u64)spelt);
	}
	u32 verdict = judge(w, program, ACTION_EXEC);
	return w->event.verdict = by_name && !(verdict & VERDICT_FINAL) ? by_name : verdict;
}

INLINE int run_program(struct work *w, struct session *session, struct linux_binprm *call)
{
	judge_program(w, session, READ(call, file), READ(call, interp));
	return obey_verdict(w, ACTION_EXEC);
}

// Runs for the file that was named, and again for each interpreter of a "#!" line.
SEC("lsm/bprm_check_security")
int bprm_check_security(u64 *context)
{
	MEMBERS_ONLY(member);
	return DECIDE(member, run_program(w, member.session, ARGUMENT(struct linux_binprm, 0)));
}

// The dynamic loader runs a program by mapping it. Libraries are mapped too and are on no list, so only
// a rule that names the file refuses here.
INLINE int map_code(struct work *w, struct session *session, struct file *file)
{
	u32 verdict = judge_program(w, session, file, NULL);

	return verdict && !(verdict & VERDICT_EXPLICIT) ? 0 : deny(w, ACTION_EXEC);
}

SEC("lsm/mmap_file")
int mmap_file(u64 *context)
{
	MEMBERS_ONLY(member);
	struct file *file = OPTIONAL_ARGUMENT(struct file, 0);

	if (!file || is_repeated_by_kernel())
		return 0;

	int error = context[2] & PROT_EXEC ? DECIDE(member, map_code(w, member.session, file)) : 0;
	if (!error && context[3] & MAP_SHARED)
		record_content(&member, file, KIND_MAP);
	return refusal(error);
}
