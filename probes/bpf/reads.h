// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Opens for reading. Nearly all are of no interest, and are told apart by names alone, with no path built.
// The filter may let too much through: the supervisor has the last word. enforce/tables/name_filter.py fills it.
#pragma once
#include "files.h"

#define MOST_NAMES_TESTED 48
#define READ_FINGERPRINTS (1 << 18)
#define THREE_BYTES 0xffffff

struct {
	int (*type)[BPF_MAP_TYPE_HASH];
	int (*max_entries)[MAX_SESSIONS];
	int (*map_flags)[BPF_F_NO_PREALLOC];
	u64 *key;
	struct name_filter *value;
} name_filters SEC(".maps");

// Apart from those of writes, which a flood of reads would evict.
MAP(read_fingerprints, BPF_MAP_TYPE_ARRAY, u32, u64, READ_FINGERPRINTS);

// A Bloom filter. Most hashes fail at their first bit.
INLINE u64 has_first_bit(struct name_filter *filter, u64 hash)
{
	u64 bit = hash % FILTER_BITS;

	return filter->bytes[bit / 8] >> bit % 8 & 1;
}

INLINE bool holds(struct name_filter *filter, u64 hash)
{
	for (int probe = 0; probe < FILTER_PROBES; probe++, hash /= FILTER_BITS)
		if (!has_first_bit(filter, hash))
			return false;
	return true;
}

// Global, so that the verifier follows its branches once and not for each name.
GLOBAL int interest_in_hashes(struct name_filter *filter, u64 whole, u64 prefix, u64 suffix)
{
	if (!filter)
		return INTEREST_NONE;
	if (holds(filter, whole) || holds(filter, prefix) || holds(filter, suffix))
		return INTEREST_SECRET;
	return holds(filter, mix(whole, FILTER_ROOT)) ? INTEREST_PLAIN : INTEREST_NONE;
}

// `start` and `end` are the name's first and last eight bytes. Most names are spared the call.
INLINE int interest_in_name(struct name_filter *filter, u64 length, u64 start, u64 end)
{
	u64 shift = 8 * ((length < sizeof(u64) ? length : sizeof(u64)) - 3) & 63;
	u64 whole = mix(mix(length, start), end);
	u64 prefix = mix(FILTER_PREFIX << 24, start & THREE_BYTES);
	u64 suffix = mix(FILTER_SUFFIX << 24, end >> shift & THREE_BYTES);
	u64 bits = has_first_bit(filter, whole) | has_first_bit(filter, prefix) | has_first_bit(filter, suffix) |
		   has_first_bit(filter, mix(whole, FILTER_ROOT));

	OPAQUE(bits);
	return bits ? interest_in_hashes(filter, whole, prefix, suffix) : INTEREST_NONE;
}

GLOBAL int interest_in_path(u64 session, u64 dentry_address)
{
	struct name_filter *filter = bpf_map_lookup_elem(&name_filters, &session);
	struct dentry *dentry = (void *)dentry_address;
	int found = INTEREST_NONE;

	if (!filter)
		return INTEREST_SECRET;
#pragma nounroll
	for (int depth = 0; depth < MOST_NAMES_TESTED; depth++) {
		struct dentry *parent = READ(dentry, d_parent);

		// A filesystem's top has its device's number for a name.
		if (parent == dentry) {
			u64 device = READ(READ(dentry, d_sb), s_dev);

			return found | interest_in_name(filter, 0, device, device);
		}

		const unsigned char *name = READ(dentry, d_name.name);
		u64 length = READ(dentry, d_name.len), start = LOAD(u64, name), end;

		if (length < sizeof(u64))
			start = end = start & ((1ULL << 8 * length) - 1);
		else
			end = LOAD(u64, name + length - sizeof(u64));
		found |= interest_in_name(filter, length, start, end);
		dentry = parent;
	}
	return INTEREST_SECRET;
}

INLINE enum interest interest_in_open(struct member *member, struct file *file)
{
	u32 level = member->session->reads;

	if (level == READS_NONE || (READ(file, f_mode) & (FMODE_READ | FMODE_CREATED)) != FMODE_READ)
		return INTEREST_NONE;

	struct dentry *dentry = READ(file, f_path.dentry);
	struct inode *inode = READ(file, f_inode);
	if (file_type(inode) != S_IFREG)
		return INTEREST_NONE;

	int found = interest_in_path(member->id, (u64)dentry) | (level == READS_ALL ? INTEREST_PLAIN : 0);
	if (!found || is_private(READ(inode, i_sb)))
		return INTEREST_NONE;
	return found & INTEREST_SECRET ? INTEREST_SECRET : INTEREST_PLAIN;
}

// False if this program has opened the file before, under this name and as it is now.
INLINE bool is_first_read(struct work *w, struct inode *inode)
{
	u64 subject = mix(mix(identity(inode), (u64)w->dentry), ctime_of(inode));
	u64 fingerprint = mix(mix(subject, w->session), w->event.actor);

	return is_new(&read_fingerprints, fingerprint % READ_FINGERPRINTS, fingerprint);
}

// For a file that has been opened, or whose open has passed the rules.
INLINE void record_read(struct member *member, struct file *file)
{
	enum interest interest = interest_in_open(member, file);
	struct work *w = interest ? begin(member) : NULL;

	if (!w)
		return;
	w->dentry = READ(file, f_path.dentry);
	if (is_first_read(w, READ(file, f_inode))) {
		w->needs_no_verdict = true;
		judge_dentry(w);
		emit(w, KIND_READ, interest);
	}
	finish(w);
}
