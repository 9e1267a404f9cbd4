// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The kernel's constants, and just those fields of its types that the probes read.
#pragma once
#include "bpf.h"

#define EPERM 1
#define EACCES 13
#define EBUSY 16
#define EXDEV 18
#define EROFS 30
#define ECONNREFUSED 111

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFLNK 0120000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define S_IFIFO 0010000
#define S_IFCHR 0020000

#define O_ACCMODE 03
#define O_CREAT 0100
#define O_TRUNC 01000
#define O_PATH 010000000
#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define FMODE_EXEC 0x20 // in f_flags
#define FMODE_CREATED 0x100000
#define RENAME_NOREPLACE 1
#define RENAME_EXCHANGE 2
#define PROT_EXEC 4
#define MAP_SHARED 1

#define FS_IOC_SETFLAGS 0x40086602
#define FS_IOC_FSSETXATTR 0x401c5820
#define FICLONE 0x40049409
#define FICLONERANGE 0x4020940d

#define SB_NOUSER (1UL << 31)
#define PROC_SUPER_MAGIC 0x9fa0
#define MQUEUE_MAGIC 0x19800202
#define DEVPTS_SUPER_MAGIC 0x1cd1
#define TMPFS_MAGIC 0x01021994
#define RAMFS_MAGIC 0x858458f6
#define OVERLAYFS_SUPER_MAGIC 0x794c7630

#define AF_UNIX 1
#define SOCK_DGRAM 2
#define SUN_PATH_BYTES 108

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct hlist_bl_node {
	struct hlist_bl_node **pprev;
};

struct qstr {
	u32 len;
	const unsigned char *name;
};

struct user_namespace {
	int level;
};

struct super_block {
	u32 s_dev;
	unsigned long s_flags;
	unsigned long s_magic;
	struct dentry *s_root;
	struct user_namespace *s_user_ns;
};

typedef struct {
	u32 val;
} kuid_t;

typedef struct {
	u32 val;
} kgid_t;

struct inode {
	u16 i_mode;
	kuid_t i_uid;
	kgid_t i_gid;
	struct super_block *i_sb;
	unsigned long i_ino;
	u32 i_nlink;
	u32 i_rdev;
	u32 i_generation;
	char *i_link;
};

struct dentry {
	u32 d_flags;
	struct hlist_bl_node d_hash;
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct super_block *d_sb;
	void *d_fsdata;
};

struct vfsmount {
	struct dentry *mnt_root;
	struct super_block *mnt_sb;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
	struct list_head mnt_mounts;
	struct list_head mnt_child;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct cred {
	kuid_t fsuid;
	struct user_namespace *user_ns;
	struct group_info *group_info;
};

struct file {
	u32 f_mode;
	u32 f_flags;
	struct path f_path;
	struct inode *f_inode;
	struct cred *f_cred;
	void *private_data;
};

struct iattr {
	u32 ia_valid;
};

struct renamedata {
	u32 flags;
};

struct fdtable {
	u32 max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct fs_struct {
	struct path root;
	struct path pwd;
};

struct mm_struct {
	struct file *exe_file;
	unsigned long arg_start;
	unsigned long arg_end;
};

struct linux_binprm {
	struct file *file;
	const char *interp;
};

struct kernfs_node {
	u64 id;
	const char *name;
};

struct cgroup_root {
	int hierarchy_id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct ns_common {
	u32 inum;
};

struct pid_namespace {
	struct task_struct *child_reaper;
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	u32 level;
	struct hlist_head tasks[4];
	struct upid numbers[1];
};

typedef struct {
	int counter;
} atomic_t;

struct signal_struct {
	atomic_t live;
	int group_exit_code;
	u32 flags;
	struct pid *pids[4];
};

struct ipc_namespace {
	struct vfsmount *mq_mnt;
};

struct nsproxy {
	struct ipc_namespace *ipc_ns;
	struct net *net_ns;
};

struct task_struct {
	int pid;
	int tgid;
	int exit_code;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct hlist_node pid_links[4];
	struct cred *cred;
	struct cred *real_cred;
	struct mm_struct *mm;
	struct fs_struct *fs;
	struct files_struct *files;
	struct signal_struct *signal;
	struct css_set *cgroups;
	struct nsproxy *nsproxy;
	struct nameidata *nameidata;
};

struct proc_inode {
	struct pid *pid;
	struct inode vfs_inode;
};

struct tty_struct {
	struct tty_struct *link;
	struct list_head tty_files;
};

struct tty_file_private {
	struct file *file;
	struct list_head list;
};

struct unix_table {
	struct hlist_head *buckets;
};

struct netns_unix {
	struct unix_table table;
};

struct net {
	struct netns_unix unx;
};

typedef struct {
	struct net *net;
} possible_net_t;

struct sock_cgroup_data {
	struct cgroup *cgroup;
};

struct sock_common {
	u16 skc_family;
	possible_net_t skc_net;
	struct hlist_node skc_node;
};

struct sock_reuseport {
	u16 num_socks;
	struct sock *socks[];
};

struct sock {
	struct sock_reuseport *sk_reuseport_cb;
	struct sock_common __sk_common;
	u16 sk_type;
	struct sock_cgroup_data sk_cgrp_data;
	struct pid *sk_peer_pid;
};

struct socket {
	struct sock *sk;
};

struct unix_address {
	int len;
};

struct unix_sock {
	struct unix_address *addr;
	struct path path;
	struct sock *peer;
};

#pragma clang attribute pop

INLINE u64 cgroup_id(struct cgroup *cgroup)
{
	return READ(READ(cgroup, kn), id);
}

INLINE u64 cgroup_of(struct task_struct *task)
{
	return cgroup_id(READ(READ(task, cgroups), dfl_cgrp));
}

INLINE u16 file_type(struct inode *inode)
{
	return READ(inode, i_mode) & S_IFMT;
}

INLINE struct file *file_at(u32 descriptor)
{
	struct fdtable *table = READ(READ(bpf_get_current_task(), files), fdt);

	if (descriptor >= READ(table, max_fds))
		return NULL;
	return LOAD(struct file *, READ(table, fd) + descriptor);
}

INLINE struct task_struct *task_with(struct pid *pid)
{
	struct hlist_node *link = READ(pid, tasks[0].first);

	return link ? CONTAINER(link, struct task_struct, pid_links) : NULL;
}
