// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which programs may run.
#pragma once
#include "lsm_exempt.h"

// Runs for the file that was named, and again for each interpreter of a "#!" line.
SEC("lsm/bprm_check_security")
int bprm_check_security(u64 *context)
{
	MEMBERS_ONLY(member);
	struct dentry *program = READ(READ(ARGUMENT(struct linux_binprm, 0), file), f_path.dentry);

	return DECIDE(member, require(w, program, ACTION_EXEC));
}

// The dynamic loader runs a program by mapping it. Libraries are mapped too and are on no list, so only
// a rule that names the file refuses here.
INLINE int map_code(struct work *w, struct file *file)
{
	u32 verdict = judge(w, READ(file, f_path.dentry), ACTION_EXEC);

	return verdict && !(verdict & VERDICT_EXPLICIT) ? 0 : deny(w, ACTION_EXEC);
}

SEC("lsm/mmap_file")
int mmap_file(u64 *context)
{
	MEMBERS_ONLY(member);
	struct file *file = OPTIONAL_ARGUMENT(struct file, 0);

	if (!file || is_repeated_by_kernel())
		return 0;

	int error = context[2] & PROT_EXEC ? DECIDE(member, map_code(w, file)) : 0;
	if (!error && context[3] & MAP_SHARED)
		record_content(&member, file, KIND_MAP);
	return refusal(error);
}
