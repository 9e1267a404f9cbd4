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
INLINE bool holds(struct name_filter *filter, u64 hash)
{
	for (int probe = 0; probe < FILTER_PROBES; probe++, hash /= FILTER_BITS) {
		u64 bit = hash % FILTER_BITS;

		if (!(filter->bytes[bit / 8] >> bit % 8 & 1))
			return false;
	}
	return true;
}

// Global, so that the verifier follows its branches once and not for each name. A filesystem's top has its
// device's number for a name.
GLOBAL int interest_in_name(struct name_filter *filter, u64 dentry_address, bool is_top)
{
	struct dentry *dentry = (void *)dentry_address;
	u64 length = 0, start, end;

	if (!filter)
		return INTEREST_NONE;
	if (is_top) {
		start = end = READ(READ(dentry, d_sb), s_dev);
	} else {
		const unsigned char *name = READ(dentry, d_name.name);

		length = READ(dentry, d_name.len);
		start = LOAD(u64, name);
		if (length < sizeof(u64))
			start = end = start & ((1ULL << 8 * length) - 1);
		else
			end = LOAD(u64, name + length - sizeof(u64));
	}

	u64 whole = mix(mix(length, start), end);
	u64 shift = 8 * ((length < sizeof(u64) ? length : sizeof(u64)) - 3) & 63;
	if (holds(filter, whole) || holds(filter, mix(FILTER_PREFIX << 24, start & THREE_BYTES)) ||
	    holds(filter, mix(FILTER_SUFFIX << 24, end >> shift & THREE_BYTES)))
		return INTEREST_SECRET;
	return holds(filter, mix(whole, FILTER_ROOT)) ? INTEREST_PLAIN : INTEREST_NONE;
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

		found |= interest_in_name(filter, (u64)dentry, parent == dentry);
		if (parent == dentry)
			return found;
		dentry = parent;
	}
	return INTEREST_SECRET;
}

// INTEREST_NONE also if this program has opened the file before, under this name and as it is now.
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

	u64 subject = mix(mix(identity(inode), (u64)dentry), ctime_of(inode));
	u64 fingerprint = mix(mix(subject, member->id), current_actor(member));
	if (!is_new(&read_fingerprints, fingerprint % READ_FINGERPRINTS, fingerprint))
		return INTEREST_NONE;
	return found & INTEREST_SECRET ? INTEREST_SECRET : INTEREST_PLAIN;
}

// For a file that has been opened, or whose open has passed the rules.
INLINE void record_read(struct member *member, struct file *file)
{
	enum interest interest = interest_in_open(member, file);
	struct work *w = interest ? begin(member) : NULL;

	if (!w)
		return;
	w->dentry = READ(file, f_path.dentry);
	w->needs_no_verdict = true;
	judge_dentry(w);
	emit(w, KIND_READ, interest);
	finish(w);
}
