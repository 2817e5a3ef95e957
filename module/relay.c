// SPDX-License-Identifier: GPL-2.0
/*
 * A queue that the drive did not give back after a reset keeps its users. Their
 * commands gather on its backlog, and a worker runs them on the first I/O queue,
 * which always exists. They end under their own queue's lock, as their owners expect.
 */
#include <linux/slab.h>

#include "queue.h"

/* Called with the other queue's lock, so ours is left to the worker. */
static void returned(struct ngpoll_request *proxy)
{
	struct ngpoll_waiting *entry = container_of(proxy, struct ngpoll_waiting, proxy);
	struct ngpoll_relay *relay = &proxy->queue->relay;

	llist_add(&entry->returned, &relay->returned);
	queue_work(ngpoll_watchdog_wq, &relay->work);
}

static void pass_on(struct ngpoll_queue *q, struct ngpoll_waiting *entry)
{
	struct ngpoll_cmd cmd = entry->cmd;
	int ret;

	entry->proxy = (struct ngpoll_request) { .queue = q };
	cmd.req = &entry->proxy;
	cmd.end = returned;
	cmd.poller = NULL;
	ret = ngpoll_queue_submit(q->ctrl->io_queues[0], &cmd);
	if (ret) {
		entry->proxy.status = ret;
		returned(&entry->proxy);
	}
}

static void end_returned(struct ngpoll_queue *q)
{
	struct llist_node *first = llist_reverse_order(llist_del_all(&q->relay.returned));
	struct ngpoll_waiting *entry, *next;

	llist_for_each_entry_safe(entry, next, first, returned) {
		q->relay.away--;
		ngpoll_waiting_end(entry, entry->proxy.status, entry->proxy.result);
	}
}

static void run(struct work_struct *work)
{
	struct ngpoll_queue *q = container_of(work, struct ngpoll_queue, relay.work);
	struct ngpoll_waiting *entry, *next;
	LIST_HEAD(leaving);

	guard(ngpoll_noio)();
	/* This way of taking the lock is right in either mode, so a lease may change that. */
	spin_lock_irq(&q->lock);
	end_returned(q);
	list_for_each_entry_safe(entry, next, &q->backlog, node) {
		if (q->pauses != NGPOLL_PAUSE_RELAYED || q->relay.away == q->depth - 1)
			break;
		q->relay.away++;
		atomic_dec(&entry->cmd.file->backlogged);
		list_move_tail(&entry->node, &leaving);
	}
	spin_unlock_irq(&q->lock);

	list_for_each_entry_safe(entry, next, &leaving, node)
		pass_on(q, entry);
}

void ngpoll_relay_init(struct ngpoll_queue *q)
{
	INIT_WORK(&q->relay.work, run);
}
