// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The system calls that the namespace back end records, and where each keeps its arguments.
#pragma once
#include "events.h"
#include "registers.h"

enum operation {
	OP_NONE,
	OP_OPEN,
	OP_CREAT,
	OP_OPENAT2,
	OP_WRITE,
	OP_MMAP,
	OP_IOCTL,
	OP_TRUNCATE,
	OP_MKDIR,
	OP_MKNOD,
	OP_SYMLINK,
	OP_UNLINK,
	OP_RMDIR,
	OP_RENAME,
	OP_LINK,
	OP_CHMOD, // these four are in the order of enum attribute
	OP_CHOWN,
	OP_UTIMES,
	OP_XATTR,
	OP_LOOK,
	OP_EXEC,
	OP_UNSEEN,
	OP_BIND,
	OP_CONNECT,
	OP_SENDTO,
	OP_SENDMSG,
};

// Arguments count from one. Zero means none: no descriptor is AT_FDCWD, and no path the descriptor itself.
struct call {
	u8 operation;
	u8 descriptor, path;
	u8 flags;
	u8 new_descriptor, new_path;
	u8 nofollow;
	u8 unused;
};

#define RECORDED_CALLS(CALL)                                  \
	CALL(open, OP_OPEN, 0, 1, 2)                          \
	CALL(openat, OP_OPEN, 1, 2, 3)                        \
	CALL(creat, OP_CREAT, 0, 1)                           \
	CALL(openat2, OP_OPENAT2, 1, 2, 3)                    \
                                                              \
	CALL(write, OP_WRITE, 1)                              \
	CALL(pwrite64, OP_WRITE, 1)                           \
	CALL(writev, OP_WRITE, 1)                             \
	CALL(pwritev, OP_WRITE, 1)                            \
	CALL(pwritev2, OP_WRITE, 1)                           \
	CALL(sendfile, OP_WRITE, 1)                           \
	CALL(splice, OP_WRITE, 3)                             \
	CALL(copy_file_range, OP_WRITE, 3)                    \
	CALL(mmap, OP_MMAP, 5)                                \
	CALL(ioctl, OP_IOCTL, 1)                              \
	CALL(truncate, OP_TRUNCATE, 0, 1)                     \
	CALL(ftruncate, OP_TRUNCATE, 1)                       \
	CALL(fallocate, OP_TRUNCATE, 1)                       \
                                                              \
	CALL(mkdir, OP_MKDIR, 0, 1)                           \
	CALL(mkdirat, OP_MKDIR, 1, 2)                         \
	CALL(mknod, OP_MKNOD, 0, 1, 2)                        \
	CALL(mknodat, OP_MKNOD, 1, 2, 3)                      \
	CALL(symlink, OP_SYMLINK, 0, 2)                       \
	CALL(symlinkat, OP_SYMLINK, 2, 3)                     \
	CALL(unlink, OP_UNLINK, 0, 1)                         \
	CALL(unlinkat, OP_UNLINK, 1, 2, 3)                    \
	CALL(rmdir, OP_RMDIR, 0, 1)                           \
	CALL(rename, OP_RENAME, 0, 1, 0, 0, 2)                \
	CALL(renameat, OP_RENAME, 1, 2, 0, 3, 4)              \
	CALL(renameat2, OP_RENAME, 1, 2, 5, 3, 4)             \
	CALL(link, OP_LINK, 0, 1, 0, 0, 2)                    \
	CALL(linkat, OP_LINK, 1, 2, 5, 3, 4)                  \
                                                              \
	CALL(chmod, OP_CHMOD, 0, 1)                           \
	CALL(fchmod, OP_CHMOD, 1)                             \
	CALL(fchmodat, OP_CHMOD, 1, 2)                        \
	CALL(fchmodat2, OP_CHMOD, 1, 2, 4)                    \
	CALL(chown, OP_CHOWN, 0, 1)                           \
	CALL(fchown, OP_CHOWN, 1)                             \
	CALL(lchown, OP_CHOWN, 0, 1, .nofollow = true)        \
	CALL(fchownat, OP_CHOWN, 1, 2, 5)                     \
	CALL(utime, OP_UTIMES, 0, 1)                          \
	CALL(utimes, OP_UTIMES, 0, 1)                         \
	CALL(futimesat, OP_UTIMES, 1, 2)                      \
	CALL(utimensat, OP_UTIMES, 1, 2, 4)                   \
	CALL(setxattr, OP_XATTR, 0, 1)                        \
	CALL(lsetxattr, OP_XATTR, 0, 1, .nofollow = true)     \
	CALL(fsetxattr, OP_XATTR, 1)                          \
	CALL(setxattrat, OP_XATTR, 1, 2, 3)                   \
	CALL(removexattr, OP_XATTR, 0, 1)                     \
	CALL(lremovexattr, OP_XATTR, 0, 1, .nofollow = true)  \
	CALL(fremovexattr, OP_XATTR, 1)                       \
	CALL(removexattrat, OP_XATTR, 1, 2, 3)                \
                                                              \
	CALL(stat, OP_LOOK, 0, 1)                             \
	CALL(lstat, OP_LOOK, 0, 1, .nofollow = true)          \
	CALL(newfstatat, OP_LOOK, 1, 2, 4)                    \
	CALL(statx, OP_LOOK, 1, 2, 3)                         \
	CALL(access, OP_LOOK, 0, 1)                           \
	CALL(faccessat, OP_LOOK, 1, 2)                        \
	CALL(faccessat2, OP_LOOK, 1, 2, 4)                    \
	CALL(chdir, OP_LOOK, 0, 1)                            \
                                                              \
	CALL(execve, OP_EXEC, 0, 1)                           \
	CALL(execveat, OP_EXEC, 1, 2, 5)                      \
	CALL(io_setup, OP_UNSEEN)                             \
	CALL(io_uring_setup, OP_UNSEEN)                       \
	CALL(bind, OP_BIND, 1)                                \
	CALL(connect, OP_CONNECT, 1)                          \
	CALL(sendto, OP_SENDTO, 1)                            \
	CALL(sendmsg, OP_SENDMSG, 1)                          \
	CALL(sendmmsg, OP_SENDMSG, 1) /* its first message */

// build.py defines the numbers, from linux/call_numbers.py. The calls that arm64 lacks share a spare slot.
#define ON_X86(name, ...) [X86_##name] = { __VA_ARGS__ },
#define ON_ARM64(name, ...) [ARM64_##name] = { __VA_ARGS__ },
#pragma clang diagnostic ignored "-Winitializer-overrides"
static const struct call X86_CALLS[KNOWN_CALLS + 1] = { RECORDED_CALLS(ON_X86) };
static const struct call ARM64_CALLS[KNOWN_CALLS + 1] = { RECORDED_CALLS(ON_ARM64) };

// The seccomp filter answers ENOSYS from KNOWN_CALLS on.
INLINE const struct call *call_numbered(u64 number)
{
	const struct call *calls = IS_ARM64 ? ARM64_CALLS : X86_CALLS;

	OPAQUE(number);
	return number < KNOWN_CALLS && calls[number].operation ? &calls[number] : NULL;
}
