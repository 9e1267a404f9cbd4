// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Everything that differs between the supported kernels.
#pragma once
#include "kernel.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode___oldest {
	struct timespec64 i_mtime, i_ctime;
};

struct inode___until_6_10 {
	struct timespec64 __i_mtime, __i_ctime;
};

struct inode___now {
	s64 i_mtime_sec, i_ctime_sec;
	u32 i_mtime_nsec, i_ctime_nsec;
};

struct dentry___until_6_7 {
	struct list_head d_child;
	struct list_head d_subdirs;
};

struct dentry___now {
	struct hlist_node d_sib;
	struct hlist_head d_children;
};

// A struct of two words until 6.2, and of one since: the same eight bytes.
struct cred___any {
	struct {
		u32 opaque;
	} cap_effective;
};

struct unix_address___any {
	struct {
		u16 sun_family;
	} name[1];
};

#pragma clang attribute pop

enum dentry_flags { DCACHE_MOUNTED = 1 };

#define NANOSECONDS 1000000000ULL

// From 6.13 on, the top bit of the nanoseconds is a flag.
#define NANOSECONDS_MASK 0x7fffffff

#define TIME_READER(time)                                                                                 \
	INLINE u64 time##_of(struct inode *inode)                                                         \
	{                                                                                                 \
		struct inode___oldest *oldest = (void *)inode;                                            \
		struct inode___until_6_10 *older = (void *)inode;                                         \
		struct inode___now *now = (void *)inode;                                                  \
                                                                                                          \
		if (FIELD_EXISTS(struct inode___now, i_##time##_sec))                                     \
			return READ(now, i_##time##_sec) * NANOSECONDS +                                  \
			       (READ(now, i_##time##_nsec) & NANOSECONDS_MASK);                           \
		if (FIELD_EXISTS(struct inode___until_6_10, __i_##time))                                  \
			return READ(older, __i_##time.tv_sec) * NANOSECONDS + READ(older, __i_##time.tv_nsec); \
		return READ(oldest, i_##time.tv_sec) * NANOSECONDS + READ(oldest, i_##time.tv_nsec);      \
	}

TIME_READER(mtime)
TIME_READER(ctime)

// Both forms of the children's list keep "next" first. The old one is a ring, the new one ends in NULL.
INLINE void *children_of(struct dentry *dentry)
{
	if (FIELD_EXISTS(struct dentry___now, d_children))
		return (char *)dentry + FIELD_OFFSET(struct dentry___now, d_children);
	return (char *)dentry + FIELD_OFFSET(struct dentry___until_6_7, d_subdirs);
}

INLINE struct dentry *child_at(void *node)
{
	if (FIELD_EXISTS(struct dentry___now, d_sib))
		return (void *)CONTAINER(node, struct dentry___now, d_sib);
	return (void *)CONTAINER(node, struct dentry___until_6_7, d_child);
}

INLINE bool is_mount_point(struct dentry *dentry)
{
	u32 mounted = 1 << 16;

	if (ENUM_EXISTS(enum dentry_flags, DCACHE_MOUNTED))
		mounted = ENUM_VALUE(enum dentry_flags, DCACHE_MOUNTED);
	return READ(dentry, d_flags) & mounted;
}

INLINE u64 effective_capabilities(struct cred *cred)
{
	return LOAD(u64, (char *)cred + FIELD_OFFSET(struct cred___any, cap_effective));
}

INLINE char *socket_name(struct unix_address *address)
{
	return (char *)address + FIELD_OFFSET(struct unix_address___any, name) + sizeof(u16);
}
