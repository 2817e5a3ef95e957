// SPDX-License-Identifier: GPL-2.0
/* Why a dedicated queue cannot be had, and what would help. */
#include <unistd.h>

#include "engine.h"
#include "sysfs.h"

static long long fact(const struct ngpoll_ns *ns, const char *name)
{
	return ngpoll_sysfs_number(ns->where.ctrl_dir, name, 0);
}

/* The most leases that a new binding could give, beside a queue for interrupts and root's. */
static long long room_for_leases(const struct ngpoll_ns *ns)
{
	long long total = fact(ns, "max_io_queues");

	return total ? MAX(total - 1 - fact(ns, "poll_queues") - !!geteuid(), 0) : LLONG_MAX;
}

/* @needed is 0 if only the caller's user knows it. */
static int fail_too_few(const struct ngpoll_ns *ns, unsigned int needed, struct ngpoll_error *error)
{
	long long have = fact(ns, "dedicated_queues"), room = room_for_leases(ns);
	char cause[128], count[16] = "N", limit[64] = "";

	if (needed) {
		snprintf(cause, sizeof(cause), "%u dedicated queues are needed", needed);
		snprintf(count, sizeof(count), "%u", needed);
	} else {
		snprintf(cause, sizeof(cause), "no dedicated queue is left%s",
			 geteuid() ? " (the last free one is kept for root)" : "");
	}
	if (room < MAX(needed, have + 1))
		return ngpoll_fail(error, EBUSY,
				   "%s on %s, which has %lld, and room for no more than %lld. Each thread and namespace takes one: use fewer.",
				   cause, ns->info.path, have, room);
	if (!needed && room != LLONG_MAX)
		snprintf(limit, sizeof(limit), ", up to %lld", room);
	return ngpoll_fail(error, EBUSY,
			   "%s on %s, which has %lld. Each thread and namespace takes one: use fewer, or give the drive as many as all its programs need%s: ngpoll bind --dedicated-queues %s %s",
			   cause, ns->info.path, have, limit, count, ns->info.address);
}

int ngpoll_check_leases(const struct ngpoll_ns *ns, unsigned int needed, struct ngpoll_error *error)
{
	if (strcmp(ns->where.driver, "ngpoll") || !(ns->info.capabilities & NGPOLL_CAN_DEDICATE) ||
	    needed <= fact(ns, "dedicated_queues"))
		return 0;
	return fail_too_few(ns, needed, error);
}

int ngpoll_fail_lease(struct ngpoll_queue *q, const struct ngpoll_ns *ns, int code)
{
	if (code == EBUSY)
		return fail_too_few(ns, 0, &q->error);
	if (code == EDQUOT)
		return ngpoll_fail(&q->error, code,
				   "this user may lease no more queues of %s. Each thread and namespace takes one: use fewer, or have root raise ngpoll's max_user_queues.",
				   ns->info.path);
	return ngpoll_fail(&q->error, code,
			   "cannot lease a queue of %s: %s. The kernel's log may say more.",
			   ns->info.path, strerror(code));
}
