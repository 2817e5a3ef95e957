// SPDX-License-Identifier: GPL-2.0
/* How many of a drive's I/O queues each kind gets. */
#include "ctrl/internal.h"

/*
 * Ordinary I/O has only the interrupt queues. So a default count leaves it half of the queues that
 * are @open, and at least two, as far as there are @cpus for them.
 */
static unsigned int take(unsigned int left, unsigned int count, bool chosen, unsigned int open,
			 unsigned int cpus)
{
	unsigned int for_interrupts = chosen ? 1 : min(cpus, max(2U, DIV_ROUND_UP(open, 2)));

	return min(count, left - min(left, for_interrupts));
}

/* There is one dedicated queue more than users may lease, so that root finds one too. */
struct ngpoll_shares ngpoll_share_out(unsigned int total, unsigned int cpus,
				      const struct ngpoll_queue_counts *wanted)
{
	struct ngpoll_shares shares;
	unsigned int left;

	shares.polled = take(total, wanted->polled, wanted->polled_chosen, total, cpus);
	left = total - shares.polled;
	shares.dedicated = take(left, wanted->leases + !!wanted->leases, wanted->leases_chosen,
				wanted->polled_chosen ? left : total, cpus);
	shares.irq = min(cpus, left - shares.dedicated);
	return shares;
}
