// SPDX-License-Identifier: GPL-2.0
/* Commands that wait on a queue's backlog: how they join it, reach a slot, or end without one. */
#include <linux/cred.h>
#include <linux/slab.h>

#include "cmd/confine.h"
#include "queue/post.h"

/* A failed command takes no slot, so a whole backlog may fail. Drop the lock after this many. */
#define ENDS_PER_LOCK		64
/* What kmalloc() takes for an entry. */
#define ENTRY_BYTES		256
static_assert(sizeof(struct ngpoll_waiting) <= ENTRY_BYTES);
/* About what io_uring keeps for each command. */
#define SUBMITTERS_BYTES	512
/* Pins count for less: the pages are the user's own, and one may be counted many times. */
#define PIN_DISCOUNT		4

static bool is_abandoned(struct ngpoll_waiting *entry)
{
	return entry->abandoned &&
	       entry->abandoned(unlikely(entry->redirected) ? entry->orig_req : entry->cmd.req);
}

/* Call this before the request ends: the file that gets the refund may be freed after that. */
static void discard(struct ngpoll_waiting *entry)
{
	if (entry->embedded || entry->redirected)
		return;
	if (entry->cmd.file)
		ngpoll_budget_refund(entry->cmd.file, entry->charge);
	kfree(entry);
}

/* As discard(), for a user's posted command, but keeps the entry to save an allocation. */
static void recycle(struct ngpoll_queue *q, struct ngpoll_waiting *entry)
{
	if (entry->embedded || entry->redirected || q->nr_spare_entries >= q->depth) {
		discard(entry);
		return;
	}
	ngpoll_budget_refund(entry->cmd.file, entry->charge);
	entry->next = q->spare_entries;
	WRITE_ONCE(q->spare_entries, entry);
	q->nr_spare_entries++;
}

static struct ngpoll_waiting *new_entry(struct ngpoll_queue *q)
{
	struct ngpoll_waiting *entry = NULL;

	if (READ_ONCE(q->spare_entries)) {
		unsigned long flags = ngpoll_queue_lock(q);

		entry = q->spare_entries;
		if (entry) {
			WRITE_ONCE(q->spare_entries, entry->next);
			q->nr_spare_entries--;
		}
		ngpoll_queue_unlock(q, flags);
	}
	return entry ?: kmalloc(sizeof(*entry), GFP_KERNEL_ACCOUNT);
}

static void free_entries(struct ngpoll_waiting *entry)
{
	struct ngpoll_waiting *next;

	for (; entry; entry = next) {
		next = entry->next;
		kfree(entry);
	}
}

/* End the command of @entry, which is no longer on any backlog. */
void ngpoll_waiting_end(struct ngpoll_waiting *entry, int status, u64 result)
{
	struct ngpoll_request *req = entry->cmd.req;
	ngpoll_end_fn end = entry->cmd.end;

	discard(entry);
	req->status = status;
	req->result = result;
	end(req);
}

/* A mapping that failed for lack of bounce space or addresses may succeed after a completion. */
static bool worth_waiting(const struct ngpoll_queue *q, int err)
{
	/* The admin queue's event request does not count: it may never complete. */
	return err == -ENOMEM && q->in_flight > (q->id ? 0 : 1);
}

/* The driver's own commands need no DMA mapping and no format check, so posting cannot fail. */
static noinline void post_own(struct ngpoll_queue *q)
{
	struct ngpoll_waiting *entry, *next;

	list_for_each_entry_safe(entry, next, &q->backlog.own, node) {
		if (!q->free || WARN_ON_ONCE(ngpoll_queue_post(q, &entry->cmd)))
			break;
		list_del(&entry->node);
		discard(entry);
	}
}

/* Returns 0, -EAGAIN, or the status that the command ends with. */
static int post_waiting(struct ngpoll_queue *q, struct ngpoll_waiting *entry)
{
	struct ngpoll_cmd *cmd = &entry->cmd;
	struct ngpoll_slot *slot = q->free;
	int ret;

	if (is_abandoned(entry))
		return -ECANCELED;
	ret = (unlikely(cmd->file->partition && cmd->ns) ? ngpoll_confine_recheck(cmd) : 0) ?:
	      ngpoll_queue_post(q, cmd);
	if (!ret && slot->kind) {
		u32 *start = &q->records[slot - q->slots].start;

		*start -= (*start - entry->joined) & GENMASK(NGPOLL_JOINED_BITS - 1, 0);
	}
	return ret;
}

static void post_in_turn(struct ngpoll_queue *q)
{
	struct ngpoll_waiting *entry;
	unsigned int ends = 0;

	while (q->free && (entry = ngpoll_backlog_next(&q->backlog))) {
		int ret = post_waiting(q, entry);

		/* The command's namespace has been paused just now. */
		if (unlikely(ret == -EAGAIN))
			continue;
		if (worth_waiting(q, ret))
			return;
		ngpoll_backlog_take(&q->backlog, entry);
		if (likely(!ret)) {
			recycle(q, entry);
			continue;
		}
		ngpoll_waiting_end(entry, ret, 0);
		if (++ends == ENDS_PER_LOCK) {
			queue_work(ngpoll_watchdog_wq, &q->backlog_work);
			return;
		}
	}
}

/* Fill the free slots of a queue that is not closed. */
void ngpoll_queue_run_backlog(struct ngpoll_queue *q)
{
	struct ngpoll_backlog *backlog = &q->backlog;

	lockdep_assert_held(&q->lock);
	if (unlikely(!list_empty(&backlog->own)))
		post_own(q);
	if (likely(!q->pauses)) {
		post_in_turn(q);
		WRITE_ONCE(q->state, list_empty(&backlog->turns) && list_empty(&backlog->own) ?
				     NGPOLL_QUEUE_OPEN : NGPOLL_QUEUE_BACKLOGGED);
	} else if (q->pauses == NGPOLL_PAUSE_REDIRECTED) {
		queue_work(ngpoll_watchdog_wq, &q->redirect.work);
	}
	ngpoll_queue_write_sq_db(q);
}

static void continue_backlog(struct work_struct *work)
{
	struct ngpoll_queue *q = container_of(work, struct ngpoll_queue, backlog_work);

	/* spin_lock_irq() suits polled and interrupt queues, so a lease may change the mode. */
	spin_lock_irq(&q->lock);
	if (q->state == NGPOLL_QUEUE_BACKLOGGED)
		ngpoll_queue_run_backlog(q);
	spin_unlock_irq(&q->lock);
}

/* Returns -ENOENT if the file has no line on @q yet, and *@spare offers none. */
static int enter(struct ngpoll_queue *q, struct ngpoll_waiting *entry, struct ngpoll_line **spare)
{
	const struct ngpoll_file *file = entry->cmd.file;
	struct ngpoll_line *line;

	lockdep_assert_held(&q->lock);
	if (unlikely(q->state >= NGPOLL_QUEUE_CLOSED))
		return -ENODEV;
	if (unlikely(!file)) {
		if (q->pauses & NGPOLL_PAUSE_HALT)
			return -EINTR;
		list_add_tail(&entry->node, &q->backlog.own);
	} else {
		line = file->is_disk ? &file->lines[q->id - 1] :
		       ngpoll_backlog_line_of(&q->backlog, file) ?: no_free_ptr(*spare);
		if (!line)
			return -ENOENT;
		ngpoll_backlog_add(&q->backlog, line, entry);
	}
	entry->joined = jiffies;
	q->counters.backlogged++;
	/* Slots may have come free while the lock was dropped. */
	if (q->free || q->state != NGPOLL_QUEUE_BACKLOGGED)
		ngpoll_queue_run_backlog(q);
	return 0;
}

/* As ngpoll_queue_join(), for an entry that the caller has filled in. */
int ngpoll_queue_join_entry(struct ngpoll_queue *q, struct ngpoll_waiting *entry)
{
	struct ngpoll_line *spare = NULL;

	for (;;) {
		unsigned long flags = ngpoll_queue_lock(q);
		int ret = enter(q, entry, &spare);

		ngpoll_queue_unlock(q, flags);
		if (likely(ret != -ENOENT)) {
			if (unlikely(spare))
				kfree(spare);
			return ret;
		}
		spare = kmalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT);
		if (!spare)
			return -ENOMEM;
		ngpoll_line_init(spare, entry->cmd.file, current_uid());
	}
}

static unsigned int pages_pinned(const struct ngpoll_scatter *scatter)
{
	return scatter ? (scatter->original ?: scatter)->nr_pinned : 0;
}

/* Scatter lists and bounce buffers are charged for as long as they exist, and so not here. */
static size_t cost_of_waiting(const struct ngpoll_cmd *cmd)
{
	unsigned int pins = cmd->req->owns != NGPOLL_OWNS_NOTHING;

	if (cmd->scatter)
		pins = pages_pinned(cmd->scatter) + pages_pinned(cmd->scatter->metadata);
	return ENTRY_BYTES + SUBMITTERS_BYTES + pins * (PAGE_SIZE / PIN_DISCOUNT);
}

/**
 * ngpoll_queue_join() - Let a checked command wait for a slot.
 * @q: the queue
 * @cmd: the command, copied before this returns
 * @abandoned: NULL, or a test that, once true, ends the waiting command with -ECANCELED
 *
 * Context: Process context, with the submitter's credentials. May sleep.
 * Return: 0 if the command was accepted. It then ends exactly once, possibly
 * before this returns. After a negative errno, the caller still owns it.
 */
int ngpoll_queue_join(struct ngpoll_queue *q, const struct ngpoll_cmd *cmd,
		      ngpoll_abandoned_fn abandoned)
{
	struct ngpoll_waiting *entry = new_entry(q);
	int ret;

	if (!entry)
		return -ENOMEM;
	ret = cmd->file ? ngpoll_budget_charge(cmd->file, cost_of_waiting(cmd), &entry->charge) : 0;
	if (ret) {
		kfree(entry);
		return ret;
	}
	entry->cmd = *cmd;
	entry->abandoned = abandoned;
	entry->embedded = false;
	entry->redirected = false;
	ret = ngpoll_queue_join_entry(q, entry);
	if (ret)
		discard(entry);
	return ret;
}

/* Put a chain of entries in @line, or else in their disks' lines. Each ends exactly once. */
void ngpoll_queue_join_chain(struct ngpoll_queue *q, struct ngpoll_waiting *entry,
			     struct ngpoll_line *line)
{
	struct ngpoll_waiting *next;

	lockdep_assert_held(&q->lock);
	for (; entry; entry = next) {
		next = entry->next;
		if (q->state >= NGPOLL_QUEUE_CLOSED) {
			ngpoll_waiting_end(entry, -ENODEV, 0);
			continue;
		}
		ngpoll_backlog_add(&q->backlog, line ?: &entry->cmd.file->lines[q->id - 1], entry);
		q->counters.backlogged++;
	}
	if (q->state < NGPOLL_QUEUE_CLOSED)
		ngpoll_queue_run_backlog(q);
}

/* End a user's embedded entry with -ECANCELED, if it still waits on @q. */
void ngpoll_queue_withdraw(struct ngpoll_queue *q, struct ngpoll_waiting *entry)
{
	unsigned long flags = ngpoll_queue_lock(q);

	if (!entry->redirected && entry->line) {
		ngpoll_backlog_remove(&q->backlog, entry);
		ngpoll_waiting_end(entry, -ECANCELED, 0);
	}
	ngpoll_queue_unlock(q, flags);
}

/* End the driver's own commands that have not reached the device. */
void ngpoll_queue_withdraw_own(struct ngpoll_queue *q, int status)
{
	unsigned long flags = ngpoll_queue_lock(q);
	struct ngpoll_waiting *entry, *next;

	list_for_each_entry_safe(entry, next, &q->backlog.own, node) {
		list_del(&entry->node);
		ngpoll_waiting_end(entry, status, 0);
	}
	ngpoll_queue_unlock(q, flags);
}

/* Check the first line's first command. Returns false once this sweep is done with the line. */
static bool sweep_first_line(struct ngpoll_queue *q)
{
	struct ngpoll_backlog *backlog = &q->backlog;
	struct ngpoll_line *line = list_first_entry(&backlog->lines, struct ngpoll_line, node);
	struct ngpoll_waiting *entry = ngpoll_line_first(line);
	bool closed = q->state >= NGPOLL_QUEUE_CLOSED;
	bool more = !list_is_singular(&line->commands);

	if (!closed && !is_abandoned(entry)) {
		list_move_tail(&line->node, &backlog->lines);
		return false;
	}
	ngpoll_backlog_remove(backlog, entry);
	ngpoll_waiting_end(entry, closed ? -ENODEV : -ECANCELED, 0);
	return more;
}

/*
 * End the abandoned commands at the head of each line, or all commands if the queue is closed.
 * Nothing else ends them while the queue is stalled or paused, and an exec waits for them. May
 * sleep.
 */
void ngpoll_queue_sweep(struct ngpoll_queue *q)
{
	struct ngpoll_waiting *unused = NULL;
	unsigned int left, steps = 0;

	/* spin_lock_irq() suits polled and interrupt queues, so a lease may change the mode. */
	spin_lock_irq(&q->lock);
	for (left = q->backlog.nr_lines; left && q->backlog.nr_lines; ) {
		left -= !sweep_first_line(q);
		if (++steps % ENDS_PER_LOCK)
			continue;
		spin_unlock_irq(&q->lock);
		cond_resched();
		spin_lock_irq(&q->lock);
	}
	if (q->state == NGPOLL_QUEUE_BACKLOGGED)
		ngpoll_queue_run_backlog(q);
	if (!q->backlog.nr_commands) {
		unused = q->spare_entries;
		WRITE_ONCE(q->spare_entries, NULL);
		q->nr_spare_entries = 0;
	}
	spin_unlock_irq(&q->lock);
	free_entries(unused);
}

static void sweep_work(struct work_struct *work)
{
	ngpoll_queue_sweep(container_of(work, struct ngpoll_queue, sweep_work));
}

void ngpoll_waiting_init(struct ngpoll_queue *q)
{
	ngpoll_backlog_init(&q->backlog);
	INIT_WORK(&q->backlog_work, continue_backlog);
	INIT_WORK(&q->sweep_work, sweep_work);
}

void ngpoll_waiting_exit(struct ngpoll_queue *q)
{
	cancel_work_sync(&q->sweep_work);
	cancel_work_sync(&q->backlog_work);
	free_entries(q->spare_entries);
}
