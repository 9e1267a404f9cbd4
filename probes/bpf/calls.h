// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The x86-64 system calls that the namespace back end records, and where each keeps its arguments.
#pragma once
#include "events.h"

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

// The seccomp filter answers ENOSYS from here on.
#define KNOWN_CALLS 469

static const struct call CALLS[KNOWN_CALLS] = {
	[2] = { OP_OPEN, 0, 1, 2 }, // open
	[257] = { OP_OPEN, 1, 2, 3 }, // openat
	[85] = { OP_CREAT, 0, 1 },
	[437] = { OP_OPENAT2, 1, 2, 3 },

	[1] = { OP_WRITE, 1 }, // write
	[18] = { OP_WRITE, 1 }, // pwrite64
	[20] = { OP_WRITE, 1 }, // writev
	[296] = { OP_WRITE, 1 }, // pwritev
	[328] = { OP_WRITE, 1 }, // pwritev2
	[40] = { OP_WRITE, 1 }, // sendfile
	[275] = { OP_WRITE, 3 }, // splice
	[326] = { OP_WRITE, 3 }, // copy_file_range
	[9] = { OP_MMAP, 5 },
	[16] = { OP_IOCTL, 1 },
	[76] = { OP_TRUNCATE, 0, 1 }, // truncate
	[77] = { OP_TRUNCATE, 1 }, // ftruncate
	[285] = { OP_TRUNCATE, 1 }, // fallocate

	[83] = { OP_MKDIR, 0, 1 }, // mkdir
	[258] = { OP_MKDIR, 1, 2 }, // mkdirat
	[133] = { OP_MKNOD, 0, 1, 2 }, // mknod
	[259] = { OP_MKNOD, 1, 2, 3 }, // mknodat
	[88] = { OP_SYMLINK, 0, 2 }, // symlink
	[266] = { OP_SYMLINK, 2, 3 }, // symlinkat
	[87] = { OP_UNLINK, 0, 1 }, // unlink
	[263] = { OP_UNLINK, 1, 2, 3 }, // unlinkat
	[84] = { OP_RMDIR, 0, 1 },
	[82] = { OP_RENAME, 0, 1, 0, 0, 2 }, // rename
	[264] = { OP_RENAME, 1, 2, 0, 3, 4 }, // renameat
	[316] = { OP_RENAME, 1, 2, 5, 3, 4 }, // renameat2
	[86] = { OP_LINK, 0, 1, 0, 0, 2 }, // link
	[265] = { OP_LINK, 1, 2, 5, 3, 4 }, // linkat

	[90] = { OP_CHMOD, 0, 1 }, // chmod
	[91] = { OP_CHMOD, 1 }, // fchmod
	[268] = { OP_CHMOD, 1, 2 }, // fchmodat
	[452] = { OP_CHMOD, 1, 2, 4 }, // fchmodat2
	[92] = { OP_CHOWN, 0, 1 }, // chown
	[93] = { OP_CHOWN, 1 }, // fchown
	[94] = { OP_CHOWN, 0, 1, .nofollow = true }, // lchown
	[260] = { OP_CHOWN, 1, 2, 5 }, // fchownat
	[132] = { OP_UTIMES, 0, 1 }, // utime
	[235] = { OP_UTIMES, 0, 1 }, // utimes
	[261] = { OP_UTIMES, 1, 2 }, // futimesat
	[280] = { OP_UTIMES, 1, 2, 4 }, // utimensat
	[188] = { OP_XATTR, 0, 1 }, // setxattr
	[189] = { OP_XATTR, 0, 1, .nofollow = true }, // lsetxattr
	[190] = { OP_XATTR, 1 }, // fsetxattr
	[463] = { OP_XATTR, 1, 2, 3 }, // setxattrat
	[197] = { OP_XATTR, 0, 1 }, // removexattr
	[198] = { OP_XATTR, 0, 1, .nofollow = true }, // lremovexattr
	[199] = { OP_XATTR, 1 }, // fremovexattr
	[466] = { OP_XATTR, 1, 2, 3 }, // removexattrat

	[4] = { OP_LOOK, 0, 1 }, // stat
	[6] = { OP_LOOK, 0, 1, .nofollow = true }, // lstat
	[262] = { OP_LOOK, 1, 2, 4 }, // newfstatat
	[332] = { OP_LOOK, 1, 2, 3 }, // statx
	[21] = { OP_LOOK, 0, 1 }, // access
	[269] = { OP_LOOK, 1, 2 }, // faccessat
	[439] = { OP_LOOK, 1, 2, 4 }, // faccessat2
	[80] = { OP_LOOK, 0, 1 }, // chdir

	[59] = { OP_EXEC, 0, 1 }, // execve
	[322] = { OP_EXEC, 1, 2, 5 }, // execveat
	[49] = { OP_BIND, 1 },
	[42] = { OP_CONNECT, 1 },
	[44] = { OP_SENDTO, 1 },
	[46] = { OP_SENDMSG, 1 }, // sendmsg
	[307] = { OP_SENDMSG, 1 }, // sendmmsg: its first message
};

INLINE const struct call *call_numbered(u64 number)
{
	OPAQUE(number);
	return number < KNOWN_CALLS && CALLS[number].operation ? &CALLS[number] : NULL;
}
