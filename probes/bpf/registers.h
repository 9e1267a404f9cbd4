// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What differs between processors. One object serves both: libbpf tells which from the kernel's BTF.
#pragma once
#include "bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___x86 {
	unsigned long di, si, dx, r10, r8, r9, ax, orig_ax;
};

struct pt_regs___arm64 {
	u64 regs[31];
	u64 orig_x0;
	s32 syscallno;
};

struct thread_info___x86 {
	u32 status;
};

struct thread_info___arm64 {
	unsigned long flags;
};

#pragma clang attribute pop

#define IS_ARM64 FIELD_EXISTS(struct pt_regs___arm64, orig_x0)
#define REGISTER(registers, x86, arm64)                                           \
	(IS_ARM64 ? (u64)((volatile struct pt_regs___arm64 *)(registers))->arm64 : \
		    (u64)((volatile struct pt_regs___x86 *)(registers))->x86)

// Like the kernel, this ignores the number's upper half.
#define CALL_NUMBER(registers) ((u32)REGISTER(registers, orig_ax, syscallno))
#define CALL_RESULT(registers) ((s64)REGISTER(registers, ax, regs[0]))
#define ARGUMENT_1(registers) REGISTER(registers, di, orig_x0)
#define ARGUMENT_2(registers) REGISTER(registers, si, regs[1])
#define ARGUMENT_3(registers) REGISTER(registers, dx, regs[2])
#define ARGUMENT_4(registers) REGISTER(registers, r10, regs[3])
#define ARGUMENT_5(registers) REGISTER(registers, r8, regs[4])
#define ARGUMENT_6(registers) REGISTER(registers, r9, regs[5])

#define O_NOFOLLOW (IS_ARM64 ? 0100000 : 0400000)

// A task begins with its thread_info. The bits are TS_COMPAT and TIF_32BIT.
INLINE bool is_32_bit_call(void)
{
	void *task = bpf_get_current_task();
	if (IS_ARM64)
		return READ((struct thread_info___arm64 *)task, flags) & 1 << 22;
	return READ((struct thread_info___x86 *)task, status) & 2;
}
