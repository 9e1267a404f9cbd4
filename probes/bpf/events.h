// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The layouts that the probes share with Python. A test holds probes/layout.py to the compiled BTF.
#pragma once
#include "bpf.h"

enum kind {
	KIND_EXEC = 1,
	KIND_EXIT,
	KIND_CREATE,
	KIND_OPEN,
	KIND_WRITE,
	KIND_MAP,
	KIND_ATTR,
	KIND_DELETE,
	KIND_RENAME,
	KIND_LINK,
	KIND_OUTCOME, // how this thread's FLAG_PENDING event ended
	KIND_CONNECT_UNIX,
	KIND_CONNECT_IP,
	KIND_LISTEN,
	KIND_DENIED, // a probe refused it
	KIND_FAILED, // it failed as it would if a mount had refused it; the observer asks the policy
	KIND_CONNECT_RESULT, // of a TCP connect; the detail says whether it succeeded
	KIND_CORE_DUMP, // the subject is the process's current folder
	KIND_READ, // an open for reading; the detail is an enum interest
	KIND_STEERED, // the subjects are the destination and the source; "thread" is the source's port
	KIND_DNS_ANSWER, // the subjects are the server's address and the start of the message
	KIND_CGROUP, // "was" is a followed cgroup's id. The subject is its path if it was made, and none if removed
	KIND_ENTRY, // a program begins in a container; the subject is its root, and the detail says that it is stopped
	KIND_UNSEEN, // a call whose effects no tracepoint shows; the detail is an enum unseen
};

// The first four index a cell's verdicts.
enum action {
	ACTION_WRITE,
	ACTION_READ,
	ACTION_EXEC,
	ACTION_CONNECT,
	ACTION_CONNECT_IP,
	ACTION_SIGNAL,
	ACTION_TRACE,
	ACTION_ADJUST,
	ACTION_PROTOCOL,
};

enum unseen { UNSEEN_ASYNCHRONOUS, UNSEEN_32_BIT };

enum attribute { ATTRIBUTE_MODE, ATTRIBUTE_OWNER, ATTRIBUTE_TIMES, ATTRIBUTE_EXTENDED };

enum flag {
	FLAG_FROM_INIT = 1 << 0,
	FLAG_PENDING = 1 << 1,
	FLAG_WAS_KNOWN = 1 << 2, // "was" holds the state before the call
	FLAG_EXCHANGE = 1 << 3,
	FLAG_PATH_CUT = 1 << 4,
	FLAG_ARGV_CUT = 1 << 5,
	FLAG_UNRESOLVED = 1 << 6, // a path still holds links or ".."
	FLAG_FOLLOW = 1 << 7, // the call follows a link in the last name
	FLAG_GUARDED = 1 << 8, // it would move or replace what a rule names; or, of a rename, it did
	FLAG_MAY_CREATE = 1 << 9,
	FLAG_ENTRY = 1 << 10, // the call adds or removes a name, so it needs the folder
	FLAG_UNTIMED = 1 << 11, // a store through this mapping changes no timestamp
	FLAG_LINK = 1 << 12, // the refused call is a link
	FLAG_SHARED = 1 << 13, // the file has other names, and "number" is the low half of its inode's
	FLAG_UNLINKED = 1 << 14, // the file no longer has this name, or never had one; of a link, its source
	FLAG_LOOK = 1 << 15, // the call only asks about the file, as stat and access do
};

// A header, then two subjects, then an exec's arguments. A subject is a filesystem's device number
// (four bytes) and a path from that filesystem's own root, which no mount can respell.
struct event {
	u64 time;
	u64 was;
	u32 actor;
	u32 pid;
	u32 thread;
	s32 number; // by kind: parent exec, wait status, errno, port, pid or inode
	u32 verdict; // of the first subject
	u16 kind;
	u16 detail; // by kind: enum action, enum attribute, file type or IP protocol
	u16 flags;
	u16 first_length;
	u16 second_length;
	u16 unused;
};

enum verdict {
	VERDICT_RULE = 0xffff, // counts from one; a verdict of zero means that none was reached
	VERDICT_ALLOW = 1 << 16,
	VERDICT_RECORD = 1 << 17, // a write that belongs in the effect log
	VERDICT_DEVICE = 1 << 18, // the rule names a device, so it may be opened
	VERDICT_EXPLICIT = 1 << 19, // a deny that no exemption lifts
	VERDICT_FINAL = 1 << 20, // no glob overrides it
	VERDICT_AUDIT = 1 << 21, // allowed only because the session is audited
	VERDICT_FOLLOWED = 1 << 22, // from the table for followed cgroups, which numbers its rules by itself
};

// One slot of a session's rule table: automata over subjects' bytes, packed by row displacement.
// State s moves on byte b to table[s + b].next if that slot's owner is s, else to table[s].otherwise. Zero
// ends the walk. The answers of s are in table[s]. Path rules start at STATE_START; the "verdicts" of
// table[0] say where the globs of deny-read and of deny-write start. Either set may take several passes:
// the "outlook" of a start says where the next one starts. The other two "verdicts" of table[0] are 64 bits,
// one for each hash of a name. A path whose names all have their bit set may be read.
struct cell {
	u32 owner;
	u32 next;
	u32 verdicts[4];
	u32 marks; // enum mark. Of a glob's state: it names this folder on its way, so no symlink may stand here
	u32 otherwise;
	u32 outlook; // equal for two folders if the globs match the same names beneath both
};

enum mark {
	MARK_GUARDED = 1 << 0,
	MARK_LISTABLE = 1 << 1, // this folder may be opened, though nothing beneath it may
};

enum state { STATE_START = 1 };

// The table is an array of these, so that a walk seldom needs another lookup.
enum table { TABLE_PAGE_CELLS = 1024, NAME_FACTOR = 0x61c88647 };

enum globs { MAX_GLOB_PASSES = 16 };

struct table_page {
	struct cell cells[TABLE_PAGE_CELLS];
};

// All zero for a session that has no gateway.
struct network {
	u64 gateway_cgroup; // where its gateway's listeners were made
	u32 stand_ins, stand_in_mask; // the range of IPv4 addresses that stand in for names
	u32 tcp_port, udp_port; // on loopback, where traffic is steered to; zero if none is
	u32 is_private;
	u32 asks;
};

// How a session follows a cgroup that is not its own: one that it is attached to, or its containers'.
enum follow {
	FOLLOW_ON = 1 << 0,
	FOLLOW_CONTAINERS = 1 << 1, // whatever enters from outside is a container's runtime, until its exec
	FOLLOW_OWNED = 1 << 2, // the session's gateway made those containers
	FOLLOW_WITH_RULES = 1 << 3,
};

// One for each member cgroup. That of a followed one leads to its session's, which has the rest.
struct session {
	u64 lost;
	u32 last_exec;
	u32 init_pid;
	u32 pid_namespace; // the supervisor's: pids are reported as it sees them
	u32 is_audited;
	u32 limits_network;
	u32 reads; // enum reads
	struct network network;
	u64 id; // the session's own cgroup
	u32 follow; // enum follow
	u32 followed; // how many cgroups were made beneath followed ones, and are still there
};

enum slots { SLOTS_FOR_CGROUPS = 65536 };

enum reads { READS_NONE, READS_SECRETS, READS_ROOTS, READS_ALL };

// What a file that is opened may be, to judge by the names in its path.
enum interest { INTEREST_NONE, INTEREST_PLAIN, INTEREST_SECRET };

// The last three are mixed into a hash, to tell what it is of.
enum filter { FILTER_BITS = 16384, FILTER_PROBES = 4, FILTER_PREFIX = 1, FILTER_SUFFIX, FILTER_ROOT };

struct name_filter {
	u8 bytes[FILTER_BITS / 8];
};

// An IPv6 address, or a mapped IPv4 one. Its value in a session's table is an enum reach.
struct address_key {
	u32 address[4];
	u32 port;
};

enum port {
	PORT_ANY = 1 << 16,
	PORT_SOME, // the address is listed, with whichever port
};

enum reach {
	REACH_REFUSED,
	REACH_DIRECT,
	REACH_GATEWAY, // the event has the socket's cookie as "was", by which the gateway names its caller
	REACH_NOBODY, // nothing listens there
	REACH_STEERED, // see steering.h
};

struct process_key {
	u64 session;
	u64 pid;
};

struct process {
	u32 exec;
	u32 forked; // it inherited "exec" and has run no program of its own
};
