// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The shape that all security hooks share.
#pragma once
#include "files.h"

#define ARGUMENT(type, index) ((type *)context[index])
// Newer verifiers take a hook's pointer for never NULL, and cut out a test of it. Read so, it is a number.
#define OPTIONAL_ARGUMENT(type, index) COPY(type *, &context[index])

// The verifier must see that a hook returns zero or an errno.
INLINE int refusal(long error)
{
	OPAQUE(error);
	if (error >= 0 || error < -4095)
		return 0;
	return error;
}

INLINE bool has_rules(struct member *member)
{
	return !member->follow || member->follow & FOLLOW_WITH_RULES;
}

// For what keeps a session from other processes. A container has a pid namespace for that.
#define OWN_MEMBERS_ONLY(member) \
	MEMBERS_ONLY(member);    \
	if (member.follow)       \
		return 0

// Claims a workspace `w` for one expression that gives zero or an errno. No workspace, no permission, unless
// the member is only recorded.
#define DECIDE(member, expression)                     \
	({                                             \
		struct work *w = begin(&member);       \
		int error_ = 0;                        \
		if (w) {                               \
			error_ = (expression);         \
			finish(w);                     \
		} else if (has_rules(&member)) {       \
			error_ = -EACCES;              \
		}                                      \
		refusal(error_);                       \
	})

INLINE int deny(struct work *w, enum action action)
{
	w->event.verdict &= ~VERDICT_AUDIT;
	emit(w, KIND_DENIED, action);
	return -EACCES;
}

INLINE int obey_verdict(struct work *w, enum action action)
{
	if (!(w->event.verdict & VERDICT_ALLOW))
		return deny(w, action);
	report_audited(w, action);
	return 0;
}

INLINE int require(struct work *w, struct dentry *dentry, enum action action)
{
	judge(w, dentry, action);
	return obey_verdict(w, action);
}
