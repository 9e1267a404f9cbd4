// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the probes need of the BPF ABI, so that they build with no system header.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int s32;
typedef long long s64;
typedef _Bool bool;

#define true 1
#define false 0
#define NULL ((void *)0)

#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
// A global function is verified once, not at each call. The price: its pointer may be NULL.
#define GLOBAL __attribute__((noinline))
// Keeps a bound that the verifier needs and the compiler can prove redundant.
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_LRU_HASH 9
#define BPF_MAP_TYPE_HASH_OF_MAPS 13
#define BPF_MAP_TYPE_SK_STORAGE 24
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_F_NO_PREALLOC 1
#define BPF_SK_STORAGE_GET_F_CREATE 1
#define BPF_F_INNER_MAP (1 << 12)
#define BPF_RB_AVAIL_DATA 0
#define BPF_RB_RING_SIZE 1

#define MAP(name, map_type, key_type, value_type, entries) \
	struct {                                           \
		int (*type)[map_type];                     \
		int (*max_entries)[entries];               \
		key_type *key;                             \
		value_type *value;                         \
	} name SEC(".maps")

#define HELPER(number, result, name, ...) static result (*const name)(__VA_ARGS__) = (void *)number

struct bpf_sock;
HELPER(1, void *, bpf_map_lookup_elem, void *map, const void *key);
HELPER(2, long, bpf_map_update_elem, void *map, const void *key, const void *value, u64 flags);
HELPER(3, long, bpf_map_delete_elem, void *map, const void *key);
HELPER(8, u32, bpf_get_smp_processor_id, void);
HELPER(26, long, bpf_skb_load_bytes, void *packet, u32 offset, void *to, u32 size);
HELPER(35, struct task_struct *, bpf_get_current_task, void);
HELPER(46, u64, bpf_get_socket_cookie, void *context);
HELPER(79, u64, bpf_skb_cgroup_id, void *packet);
HELPER(80, u64, bpf_get_current_cgroup_id, void);
HELPER(84, void *, bpf_sk_lookup_tcp, void *context, void *tuple, u32 size, u64 namespace, u64 flags);
HELPER(85, void *, bpf_sk_lookup_udp, void *context, void *tuple, u32 size, u64 namespace, u64 flags);
HELPER(86, long, bpf_sk_release, void *socket);
HELPER(95, struct bpf_sock *, bpf_sk_fullsock, void *socket);
HELPER(107, void *, bpf_sk_storage_get, void *map, void *socket, void *value, u64 flags);
HELPER(109, long, bpf_send_signal, u32 number);
HELPER(112, long, bpf_probe_read_user, void *to, u32 size, const void *from);
HELPER(113, long, bpf_probe_read_kernel, void *to, u32 size, const void *from);
HELPER(114, long, bpf_probe_read_user_str, void *to, u32 size, const void *from);
HELPER(115, long, bpf_probe_read_kernel_str, void *to, u32 size, const void *from);
HELPER(125, u64, bpf_ktime_get_boot_ns, void);
HELPER(130, long, bpf_ringbuf_output, void *ring, void *data, u64 size, u64 flags);
HELPER(131, void *, bpf_ringbuf_reserve, void *ring, u64 size, u64 flags);
HELPER(132, void, bpf_ringbuf_submit, void *record, u64 flags);
HELPER(134, u64, bpf_ringbuf_query, void *ring, u64 what);
HELPER(158, struct task_struct *, bpf_get_current_task_btf, void);
HELPER(175, void *, bpf_task_pt_regs, struct task_struct *task);
HELPER(181, long, bpf_loop, u32 count, void *callback, void *context, u64 flags);
HELPER(184, long, bpf_get_func_ret, void *context, u64 *value);
HELPER(187, long, bpf_set_retval, int value);

#define LOOP_ON 0
#define LOOP_DONE 1

// libbpf relocates these against the running kernel's BTF.
#define FIELD_OFFSET(type, field) __builtin_preserve_field_info(((type *)0)->field, 0)
#define FIELD_EXISTS(type, field) __builtin_preserve_field_info(((type *)0)->field, 2)
#define TYPE_SIZE(type) __builtin_preserve_type_info(*(type *)0, 1)
#define ENUM_EXISTS(type, name) __builtin_preserve_enum_value(*(type *)name, 0)
#define ENUM_VALUE(type, name) __builtin_preserve_enum_value(*(type *)name, 1)
#define CONTAINER(pointer, type, field) ((type *)((char *)(pointer) - FIELD_OFFSET(type, field)))

// Kernel memory at an address, or zero if it cannot be read. The verifier takes the result for a number.
#define COPY(type, address)                                                 \
	({                                                                  \
		const void *from_ = (const void *)(address);                \
		type value_;                                                \
		bpf_probe_read_kernel(&value_, sizeof(value_), from_);      \
		value_;                                                     \
	})

// From Linux 6.2 on, the verifier turns this call and a read into one guarded load, many times quicker than the
// helper. Any type that begins with eight plain bytes serves for the cast.
extern void *bpf_rdonly_cast(const void *address, u32 type) __attribute__((section(".ksyms"), weak));
enum special_kfunc_type { KF_bpf_rdonly_cast };
struct __attribute__((preserve_access_index)) timespec64 {
	s64 tv_sec;
	long tv_nsec;
};

#define HAS_DIRECT_LOADS ENUM_EXISTS(enum special_kfunc_type, KF_bpf_rdonly_cast)
#define LOAD(type, address)                                                                                     \
	({                                                                                                      \
		const void *at_ = (const void *)(address);                                                      \
		HAS_DIRECT_LOADS ?                                                                              \
			*(type *)bpf_rdonly_cast(at_, __builtin_btf_type_id(*(struct timespec64 *)0, 1)) :      \
			COPY(type, at_);                                                                        \
	})
#define READ(pointer, field) LOAD(typeof((pointer)->field), &(pointer)->field)

char LICENSE[] SEC("license") = "Dual MIT/GPL";
