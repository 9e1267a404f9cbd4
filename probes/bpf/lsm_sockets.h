// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Unix sockets, judged by the peer that the kernel found.
#pragma once
#include "lsm.h"
#include "sockets.h"

INLINE int reach_peer(struct work *w, struct sock *peer, bool report)
{
	if (!is_free_to_reach(w, peer, judge_peer(w, peer)) && obey_verdict(w, ACTION_CONNECT))
		return -EACCES;
	if (report || first_time(w->session, w->event.actor, (u64)peer))
		emit(w, KIND_CONNECT_UNIX, 0);
	return 0;
}

SEC("lsm/unix_stream_connect")
int unix_stream_connect(u64 *context)
{
	MEMBERS_ONLY(member);
	struct sock *listener = ARGUMENT(struct sock, 1);

	return DECIDE(member, reach_peer(w, listener, true));
}

SEC("lsm/unix_may_send")
int unix_may_send(u64 *context)
{
	MEMBERS_ONLY(member);
	struct sock *peer = READ(ARGUMENT(struct socket, 1), sk);

	// A socket with no name can be reached only through the other half of its pair.
	if (!has_name(peer))
		return 0;
	return DECIDE(member, reach_peer(w, peer, false));
}
