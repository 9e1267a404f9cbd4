// SPDX-License-Identifier: MIT OR GPL-2.0-only
// One probe run for a session: its scratch space, its actor, and the way out to the supervisor.
#pragma once
#include "membership.h"
#include "registers.h"

#define MAX_SESSIONS 4096
#define MAX_PROCESSES 65536
#define MAX_ARGV 32768
#define MAX_NAME 255
#define MAX_PID_LEVELS 8
#define INITIAL_PID_NAMESPACE 0xEFFFFFFC

// An event grows downwards from EVENT_TOP, as a path is found leaf first. Arguments lie above.
#define EVENT_TOP 32768
#define EVENT_MASK (2 * EVENT_TOP - 1)
#define TEXT_END 8191

struct place {
	struct mount *mount;
	struct dentry *dentry;
};

// The state of lookup.h.
struct lookup {
	struct place at, root;
	struct dentry *found;
	void *node;
	u32 position, name_length, links, mode, result;
	bool name_closed, scanned_all;
	char name[MAX_NAME + 9] __attribute__((aligned(8)));
	char other[MAX_NAME + 9];
	char text[2 * (TEXT_END + 1)];
};

// The state of unix_guard.h.
struct socket_search {
	struct hlist_head *bucket;
	void *node;
	struct inode *inode;
	struct sock *found;
	u32 buckets_left, type;
};

// A name in a folder, as a call found it at its entry.
struct entry {
	struct dentry *folder; // NULL if the cache could not tell
	u64 name_length;
	char name[MAX_NAME + 1];
};

// What a call is about to overwrite, from its entry to its exit.
struct before {
	u64 value, has_value;
	// A rename can change what its own paths mean, by moving a link or a folder that they pass through.
	struct entry from, to;
};

// Loops keep their state here and not on the stack: the verifier then need not follow each round.
struct work {
	u64 busy;
	u64 session, tables;
	u32 follow;
	struct event event;
	u32 cursor, argv_length;

	struct dentry *dentry, *climbing; // the object to name, and how far up the naming is
	struct super_block *filesystem;
	u32 length, total, skip, state;
	bool at_top, off_rules, guarded, listable, waypoint, held, needs_no_verdict;
	u32 verdicts[4];
	u64 outlook;

	struct file *file;
	u64 arguments[8];
	s64 result;
	struct before before;
	struct lookup lookup;
	struct socket_search search;
	char buffer[3 * EVENT_TOP + 1024]; // the last third only satisfies the verifier
};

struct ring {
	int (*type)[BPF_MAP_TYPE_RINGBUF];
	int (*max_entries)[65536]; // whole pages, of any size
};

struct rule_table {
	int (*type)[BPF_MAP_TYPE_ARRAY];
	int (*max_entries)[1];
	int (*map_flags)[BPF_F_INNER_MAP];
	int (*key_size)[sizeof(u32)];
	int (*value_size)[sizeof(struct table_page)];
};

#define MAP_PER_SESSION(name, inner)                    \
	struct {                                        \
		int (*type)[BPF_MAP_TYPE_HASH_OF_MAPS]; \
		int (*max_entries)[MAX_SESSIONS];       \
		u64 *key;                               \
		struct inner *values[];                 \
	} name SEC(".maps")

#define FINGERPRINTS 32768

MAP(processes, BPF_MAP_TYPE_HASH, struct process_key, struct process, MAX_PROCESSES);
MAP(fingerprints, BPF_MAP_TYPE_ARRAY, u32, u64, FINGERPRINTS);
// LSM programs can be preempted, so scratch space is claimed from a pool and not owned by a CPU.
// The loader sizes the pool for the host.
MAP(workspaces, BPF_MAP_TYPE_ARRAY, u32, struct work, 1);
MAP_PER_SESSION(rings, ring);
MAP_PER_SESSION(rules, rule_table);

// Keeps the shared enums in the object's BTF.
struct {
	enum kind kind;
	enum action action;
	enum attribute attribute;
	enum flag flag;
	enum verdict verdict;
	enum mark mark;
	enum state state;
	enum table table;
	enum port port;
	enum reach reach;
	enum slots slots;
	enum reads reads;
	enum interest interest;
	enum filter filter;
	enum follow follow;
	enum unseen unseen;
	struct cell cell;
	struct address_key address_key;
} const shared_types;

// A tracepoint's program in two forms, of which probes/hooks.py loads one. The second gets no context, and
// must not keep the event from other users of perf.
#define TRACEPOINT(name, group, event)              \
	INLINE int on_##name(u64 *context);         \
	SEC("tp_btf/" #event)                       \
	int name(u64 *context)                      \
	{                                           \
		return on_##name(context);          \
	}                                           \
	SEC("tracepoint/" #group "/" #event)        \
	int name##_by_perf(void *unused)            \
	{                                           \
		return on_##name(NULL), true;       \
	}                                           \
	INLINE int on_##name(u64 *context)

INLINE void count_loss(struct session *session)
{
	__sync_fetch_and_add(&session->lost, 1);
}

INLINE struct upid *pid_at_level(struct pid *pid, u32 level)
{
	return (void *)pid + FIELD_OFFSET(struct pid, numbers) + (u64)level * TYPE_SIZE(struct upid);
}

// The task's number in that namespace, or NULL.
INLINE struct upid *pid_in(struct task_struct *task, u32 namespace)
{
	struct pid *pid = READ(READ(task, group_leader), thread_pid);
	u32 depth = READ(pid, level);
	for (u32 level = 0; level < MAX_PID_LEVELS; level++) {
		struct upid *number = pid_at_level(pid, level);
		OPAQUE(depth);
		if (level > depth)
			break;
		if (READ(READ(number, ns), ns.inum) == namespace)
			return number;
	}
	return NULL;
}

// The task comes as a number: a global function takes no kernel pointer.
GLOBAL int nested_pid(u64 task_address, u32 namespace)
{
	struct upid *number = pid_in((struct task_struct *)task_address, namespace);
	return READ(number, nr);
}

INLINE u32 pid_of(struct session *session, struct task_struct *task)
{
	if (session->pid_namespace == INITIAL_PID_NAMESPACE)
		return READ(task, tgid);
	return nested_pid((u64)READ(task, group_leader), session->pid_namespace);
}

INLINE struct process *process_of(u64 session, u32 pid)
{
	struct process_key key = { session, pid };

	return bpf_map_lookup_elem(&processes, &key);
}

INLINE u32 current_actor(struct member *member)
{
	struct process *process = process_of(member->id, pid_of(member->session, bpf_get_current_task()));

	return process ? process->exec : 0;
}

INLINE u64 mix(u64 hash, u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

INLINE bool is_new(void *table, u32 index, u64 fingerprint)
{
	u64 *seen = bpf_map_lookup_elem(table, &index);

	if (!seen || *seen == fingerprint)
		return !seen;
	*seen = fingerprint;
	return true;
}

// True once for each program run and subject. A forgotten pair costs one repeated event.
INLINE bool first_time(u64 session, u32 actor, u64 subject)
{
	u64 fingerprint = mix(mix(subject, session), actor);

	return is_new(&fingerprints, fingerprint % FINGERPRINTS, fingerprint);
}

static long claim_workspace(u32 attempt, u32 *index)
{
	u32 next = attempt;
	struct work *w = bpf_map_lookup_elem(&workspaces, &next);

	if (!w)
		return LOOP_DONE;
	if (__sync_val_compare_and_swap(&w->busy, 0, 1))
		return LOOP_ON;
	*index = next;
	return LOOP_DONE;
}

// NULL, with a loss counted, if the pool is empty. Each other result must reach finish().
INLINE struct work *begin(struct member *member)
{
	struct task_struct *task = bpf_get_current_task();
	u32 index = bpf_get_smp_processor_id();
	struct work *w = bpf_map_lookup_elem(&workspaces, &index);

	if (!w || __sync_val_compare_and_swap(&w->busy, 0, 1)) {
		index = -1;
		bpf_loop(1 << 16, claim_workspace, &index, 0);
		w = bpf_map_lookup_elem(&workspaces, &index);
	}
	if (!w) {
		count_loss(member->session);
		return NULL;
	}
	__builtin_memset(&w->event, 0, sizeof(w->event));
	w->session = member->id;
	w->tables = tables_of(member);
	w->follow = member->follow;
	w->cursor = EVENT_TOP;
	w->argv_length = w->length = 0;
	w->needs_no_verdict = false;
	w->event.pid = pid_of(member->session, task);
	w->event.thread = READ(task, pid);
	if (w->event.pid == member->session->init_pid)
		w->event.flags = FLAG_FROM_INIT;

	struct process *process = process_of(member->id, w->event.pid);
	w->event.actor = process ? process->exec : 0;
	return w;
}

INLINE void finish(struct work *w)
{
	asm volatile("" ::: "memory");
	// On arm64, a plain store could overtake the last uses of the workspace.
	if (IS_ARM64)
		__sync_lock_test_and_set(&w->busy, 0);
	else
		w->busy = 0;
}

// Room for `size` more bytes at the front of the subject in hand.
INLINE char *prepend(struct work *w, u32 size)
{
	w->cursor -= size;
	w->length += size;

	u64 offset = w->cursor;
	OPAQUE(offset);
	return w->buffer + (offset & (EVENT_TOP - 1));
}

// The subject in hand is whole. It becomes the event's first, and an earlier one the second.
INLINE void close_subject(struct work *w)
{
	w->event.second_length = w->event.first_length;
	w->event.first_length = w->length;
	w->length = 0;
}

// The ring's last quarter takes no repeat of a denial or a connect, so that a loop cannot crowd out other events.
INLINE bool is_filled_to(void *ring, u32 quarters)
{
	return 4 * bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >= quarters * bpf_ringbuf_query(ring, BPF_RB_RING_SIZE);
}

INLINE bool is_nearly_full(void *ring)
{
	return is_filled_to(ring, 3);
}

INLINE bool is_crowding(struct work *w, void *ring)
{
	struct event *event = &w->event;

	// Nor does it take a read, and plain reads leave half of the ring to the rest.
	if (event->kind == KIND_READ)
		return is_filled_to(ring, event->detail == INTEREST_SECRET ? 3 : 2);
	if (event->kind < KIND_CONNECT_UNIX || event->flags & FLAG_FROM_INIT)
		return false;
	if (!is_nearly_full(ring))
		return false;

	u64 last_bytes = *(u64 *)(w->buffer + EVENT_TOP - sizeof(u64));
	u64 subject = mix(mix(mix(last_bytes, w->cursor), event->was), (u64)event->verdict << 32 | (u32)event->number);
	return !first_time(w->session, event->actor, subject);
}

GLOBAL int emit(struct work *w, u32 kind, u32 detail)
{
	if (!w)
		return 0;
	u64 id = w->session;
	void *ring = bpf_map_lookup_elem(&rings, &id);

	w->event.kind = kind;
	w->event.detail = detail;
	w->event.time = bpf_ktime_get_boot_ns();

	char *start = prepend(w, sizeof(w->event));
	u64 size = EVENT_TOP - w->cursor + w->argv_length;

	*(struct event *)start = w->event;
	bool has_room = ring && !is_crowding(w, ring);
	OPAQUE(size);
	if (!has_room || bpf_ringbuf_output(ring, start, size & EVENT_MASK, 0)) {
		struct session *session = bpf_map_lookup_elem(&sessions, &id);

		if (session)
			count_loss(session);
	}
	// The subjects stay, so that one call may be reported in two events.
	w->cursor += sizeof(w->event);
	w->length = 0;
	return 0;
}
