// SPDX-License-Identifier: GPL-2.0
/* Posting and reaping commands, and the backlog of those that must wait. */
#include <linux/prefetch.h>
#include <linux/slab.h>

#include "compat/compat.h"
#include "lengths.h"
#include "post.h"
#include "premapped.h"

/* A command that fails takes no slot, and after a format a whole backlog may. */
#define FAILURES_PER_RUN	64

static_assert(sizeof(struct nvme_command) == 64 && sizeof(struct nvme_completion) == 16);
static_assert(offsetofend(struct ngpoll_slot, id) <= 64);
/* Lock debugging makes the lock alone larger than a cache line. */
static_assert(sizeof(spinlock_t) > 4 || offsetofend(struct ngpoll_queue, plug) <= 64);

noinline void ngpoll_queue_announce_now(struct ngpoll_queue *q)
{
	ngpoll_queue_announce(q);
}

/*
 * Put @cmd into the first free slot and the submission ring. There is one slot
 * fewer than entries, so a free slot always means room in the ring. Mapping
 * under the lock is what keeps it from racing with the device's removal.
 */
static __always_inline int post(struct ngpoll_queue *q, struct ngpoll_cmd *cmd)
{
	struct nvme_command *sqe = &q->sq[q->sq_tail];
	struct ngpoll_slot *slot = q->free;
	int ret;

	ret = ngpoll_lengths_recheck(cmd);
	if (unlikely(ret))
		return ret;
	*sqe = cmd->sqe;
	ret = ngpoll_dma_map(q->dma_dev, &slot->map, cmd, &sqe->common, q->caps);
	if (unlikely(ret))
		return ret;
	sqe->common.command_id = slot->id;
	ngpoll_queue_occupy(q, slot, cmd->req, cmd->end, cmd->poller, cmd->sqe.common.opcode,
			    cmd->timeout_ms);
	return 0;
}

/* A mapping that failed for lack of bounce space or addresses may succeed after a completion. */
static bool worth_waiting(const struct ngpoll_queue *q, int err)
{
	/* The admin queue's event request does not count: it may never complete. */
	return err == -ENOMEM && !q->pauses && q->in_flight > (q->id ? 0 : 1);
}

void ngpoll_waiting_end(struct ngpoll_waiting *entry, int status, u64 result)
{
	struct ngpoll_request *req = entry->cmd.req;
	ngpoll_end_fn end = entry->cmd.end;

	if (!entry->embedded)
		kfree(entry);
	req->status = status;
	req->result = result;
	end(req);
}

static void leave_backlog(struct ngpoll_waiting *entry, int status)
{
	struct ngpoll_cmd *cmd = &entry->cmd;

	list_del(&entry->node);
	/* The file lives only as long as the request, so this comes before the end. */
	if (cmd->file)
		atomic_dec(&cmd->file->backlogged);
	if (status)
		ngpoll_waiting_end(entry, status, 0);
	else if (!entry->embedded)
		kfree(entry);
}

static noinline void run_backlog(struct ngpoll_queue *q)
{
	struct ngpoll_waiting *entry, *next;
	unsigned int failures = 0;

	list_for_each_entry_safe(entry, next, &q->backlog, node) {
		int ret;

		if (!q->free || (q->pauses && entry->cmd.file))
			break;
		ret = post(q, &entry->cmd);
		if (worth_waiting(q, ret))
			break;
		leave_backlog(entry, ret);
		if (ret && ++failures == FAILURES_PER_RUN) {
			queue_work(ngpoll_watchdog_wq, &q->backlog_work);
			break;
		}
	}
	if (!q->pauses)
		WRITE_ONCE(q->state, list_empty(&q->backlog) ? NGPOLL_QUEUE_OPEN :
							       NGPOLL_QUEUE_BACKLOGGED);
	else if (q->pauses == NGPOLL_PAUSE_RELAYED)
		queue_work(ngpoll_watchdog_wq, &q->relay.work);
	ngpoll_queue_announce(q);
}

void ngpoll_queue_continue_backlog(struct work_struct *work)
{
	struct ngpoll_queue *q = container_of(work, struct ngpoll_queue, backlog_work);

	/* Right in either mode, so a lease may change that meanwhile. */
	spin_lock_irq(&q->lock);
	if (q->state == NGPOLL_QUEUE_BACKLOGGED)
		run_backlog(q);
	spin_unlock_irq(&q->lock);
}

static noinline int join_backlog(struct ngpoll_queue *q, const struct ngpoll_cmd *cmd)
{
	struct ngpoll_waiting *entry = kmalloc(sizeof(*entry), GFP_KERNEL_ACCOUNT);
	unsigned long flags;
	int ret = 0;

	if (!entry)
		return -ENOMEM;
	entry->cmd = *cmd;
	entry->embedded = false;

	flags = ngpoll_queue_lock(q);
	if (q->state >= NGPOLL_QUEUE_CLOSED) {
		ret = -ENODEV;
	} else if (!cmd->file && q->pauses & NGPOLL_PAUSE_HALT) {
		ret = -EINTR;
	} else if (cmd->file && !atomic_add_unless(&cmd->file->backlogged, 1, NGPOLL_MAX_BACKLOG)) {
		ret = -ENOBUFS;
	} else {
		/* I/O may be paused until the driver's own commands are done, so they go first. */
		if (cmd->file)
			list_add_tail(&entry->node, &q->backlog);
		else
			list_add(&entry->node, &q->backlog);
		q->counters.backlogged++;
		/* Slots may have come free while the lock was dropped. */
		run_backlog(q);
	}
	ngpoll_queue_unlock(q, flags);
	if (ret)
		kfree(entry);
	return ret;
}

/**
 * ngpoll_queue_submit() - Send a checked command, or let it wait for a slot.
 * @q: the queue
 * @cmd: the command, copied before this returns
 *
 * Context: Process context. May sleep, but only if the queue is full or paused.
 * Return: 0 if the command was accepted. It then ends exactly once, possibly
 * before this returns. After a negative errno, the caller still owns it.
 */
int ngpoll_queue_submit(struct ngpoll_queue *q, struct ngpoll_cmd *cmd)
{
	unsigned long flags = ngpoll_queue_lock(q);

	if (likely(q->state == NGPOLL_QUEUE_OPEN && q->free) && likely(!post(q, cmd))) {
		ngpoll_queue_announce_or_defer(q);
		ngpoll_queue_unlock(q, flags);
		return 0;
	}
	ngpoll_queue_unlock(q, flags);
	return join_backlog(q, cmd);
}

static noinline void append_to_backlog(struct ngpoll_queue *q, struct ngpoll_waiting *entry)
{
	struct ngpoll_waiting *next;

	for (; entry; entry = next) {
		next = entry->next;
		if (q->state >= NGPOLL_QUEUE_CLOSED) {
			ngpoll_waiting_end(entry, -ENODEV, 0);
			continue;
		}
		atomic_inc(&entry->cmd.file->backlogged);
		list_add_tail(&entry->node, &q->backlog);
		q->counters.backlogged++;
	}
	if (q->state < NGPOLL_QUEUE_CLOSED)
		run_backlog(q);
}

/**
 * ngpoll_queue_submit_chain() - Send commands that bring their own place on the backlog.
 * @q: the queue
 * @first: embedded entries of a file, linked by their next field; may be NULL
 * @last: no more follow, so the device must be told
 *
 * Each of them ends exactly once, possibly before this returns.
 *
 * Context: Process context. Never sleeps.
 */
void ngpoll_queue_submit_chain(struct ngpoll_queue *q, struct ngpoll_waiting *first, bool last)
{
	unsigned long flags = ngpoll_queue_lock(q);

	while (first && likely(q->state == NGPOLL_QUEUE_OPEN && q->free && !post(q, &first->cmd)))
		first = first->next;
	if (unlikely(first))
		append_to_backlog(q, first);
	else if (last)
		ngpoll_queue_announce(q);
	ngpoll_queue_unlock(q, flags);
}

/* Take the memory back from the device and free the slot. Returns the request that it held. */
static __always_inline struct ngpoll_request *retire(struct ngpoll_queue *q,
						     struct ngpoll_slot *slot)
{
	struct ngpoll_request *req = slot->req;

	ngpoll_dma_unmap(q->dma_dev, &slot->map);
	q->free = ngpoll_slot_free(slot, q->free, q->generation);
	q->in_flight--;
	return req;
}

/* @slot has just been retired. */
static void tell_owner(const struct ngpoll_slot *slot, struct ngpoll_request *req,
		       ngpoll_end_fn end)
{
	if (req->hold == NGPOLL_HOLD_COOKIE)
		req->cookie = slot->map.cookie;
	end(req);
}

static noinline void ignore(struct ngpoll_queue *q, unsigned int id)
{
	dev_warn_ratelimited(&q->ctrl->dev,
			     "queue %u: ignoring a completion for unknown command %#x\n", q->id,
			     id);
}

/* Ends a command, or appends it at @last if it is @poller's. Returns the list's new end. */
static __always_inline struct ngpoll_request **take(struct ngpoll_queue *q, unsigned int id,
						    const struct nvme_completion *cqe,
						    const void *poller,
						    struct ngpoll_request **last)
{
	struct ngpoll_slot *slot = &q->slots[id & q->slot_mask];
	struct ngpoll_request *req;
	ngpoll_end_fn end;

	if (unlikely(slot->id != id || !slot->req)) {
		ignore(q, id);
		return last;
	}
	end = slot->end;
	req = retire(q, slot);
	req->status = le16_to_cpu(READ_ONCE(cqe->status)) >> 1;
	req->result = le64_to_cpu(READ_ONCE(cqe->result.u64));
	if (unlikely(slot->poller != poller)) {
		tell_owner(slot, req, end);
		return last;
	}
	*last = req;
	return &req->next;
}

static __always_inline struct ngpoll_request *reap(struct ngpoll_queue *q, const void *poller)
{
	unsigned int left, reaped, head = q->cq_head;
	const struct nvme_completion *cqe, *next = &q->cq[head];
	struct ngpoll_request *mine, **last = &mine;

	/* Nothing is posted meanwhile, so only a faulty device could go round the ring. */
	for (left = q->depth; left && ngpoll_cqe_is_new(next, q->phase); left--) {
		unsigned int id;

		/*
		 * Load the phase tag before the rest of the entry. The device makes the
		 * tag visible last; without this we could pair it with the last lap's ID.
		 */
		dma_rmb();
		cqe = next++;
		id = ngpoll_inject_id(q, cqe);
		if (unlikely(++head == q->depth)) {
			next = q->cq;
			head = 0;
			WRITE_ONCE(q->phase, q->phase ^ 1);
		}
		/* If the next entry is stale this fetches a wrong line, which is harmless. */
		prefetchw(&q->slots[READ_ONCE(next->command_id) & q->slot_mask]);
		if (!ngpoll_inject_hides(q, cqe))
			last = take(q, id, cqe, poller, last);
	}
	cqe = ngpoll_inject_replay(q);
	if (cqe)
		last = take(q, cqe->command_id, cqe, poller, last);
	*last = NULL;
	/* Pollers index the ring by this without the lock, so it must never be out of range. */
	WRITE_ONCE(q->cq_head, head);

	/* Only an acknowledgement lowers an interrupt. Polled queues wait for a submission. */
	reaped = q->depth - left;
	q->unacknowledged += reaped;
	q->counters.completed += reaped;
	if (tracepoint_enabled(ngpoll_complete))
		ngpoll_trace_reaped(q, reaped);
	if (!q->polled && reaped)
		ngpoll_queue_acknowledge(q);
	if (unlikely(q->state == NGPOLL_QUEUE_BACKLOGGED))
		run_backlog(q);
	return mine;
}

void ngpoll_queue_reap(struct ngpoll_queue *q)
{
	static const char nobody;

	if (q->state != NGPOLL_QUEUE_DEAD)
		reap(q, &nobody);
}

static noinline struct ngpoll_request *reap_for_poller(struct ngpoll_queue *q, const void *poller)
{
	struct ngpoll_request *mine = NULL;

	spin_lock(&q->lock);
	if (likely(q->state != NGPOLL_QUEUE_DEAD))
		mine = reap(q, poller);
	spin_unlock(&q->lock);
	return mine;
}

/**
 * ngpoll_queue_poll() - Reap what has completed on a polled queue.
 * @q: the queue; an interrupt queue is left to its handler
 * @poller: who is polling, as given in the commands
 *
 * Context: Process context. Never sleeps or spins, and takes no lock if nothing is new.
 * Return: @poller's own ended requests, in order. Their end function is not
 * called; everybody else's is.
 */
struct ngpoll_request *ngpoll_queue_poll(struct ngpoll_queue *q, const void *poller)
{
	return ngpoll_queue_worth_polling(q) ? reap_for_poller(q, poller) : NULL;
}

irqreturn_t ngpoll_queue_irq(int irq, void *data)
{
	struct ngpoll_queue *q = data;
	unsigned long flags = ngpoll_queue_lock(q);
	bool ours = q->state != NGPOLL_QUEUE_DEAD && ngpoll_queue_has_completion(q);
	struct ngpoll_request *own = ours ? reap(q, q) : NULL;

	q->deaf = false;
	ngpoll_queue_unlock(q, flags);
	if (own)
		q->end_own(own);
	return IRQ_RETVAL(ours);
}

/* Set in_slot in every premapped buffer whose mapping a command in flight relies on. */
void ngpoll_queue_mark_held(struct ngpoll_queue *q)
{
	struct ngpoll_slot *slot;

	if (!q->in_flight)
		return;
	ngpoll_for_each_busy_slot(q, slot)
		if (slot->map.holds)
			WRITE_ONCE(slot->map.held->in_slot, true);
}

void ngpoll_queue_pause(struct ngpoll_queue *q, u8 reason)
{
	unsigned long flags = ngpoll_queue_lock(q);

	q->pauses |= reason;
	if (q->state < NGPOLL_QUEUE_PAUSED)
		WRITE_ONCE(q->state, NGPOLL_QUEUE_PAUSED);
	ngpoll_queue_announce(q);
	ngpoll_queue_unlock(q, flags);
}

/* Reap, and say whether nothing is in flight now. */
bool ngpoll_queue_reap_idle(struct ngpoll_queue *q)
{
	unsigned long flags = ngpoll_queue_lock(q);
	bool idle;

	ngpoll_queue_reap(q);
	idle = !q->in_flight;
	ngpoll_queue_unlock(q, flags);
	return idle;
}

void ngpoll_queue_resume(struct ngpoll_queue *q, u8 reason)
{
	unsigned long flags = ngpoll_queue_lock(q);

	q->pauses &= ~reason;
	if (q->state == NGPOLL_QUEUE_PAUSED)
		run_backlog(q);
	ngpoll_queue_unlock(q, flags);
}

/* End the driver's own commands that have not reached the device. They lead the backlog. */
void ngpoll_queue_withdraw_own(struct ngpoll_queue *q)
{
	unsigned long flags = ngpoll_queue_lock(q);
	struct ngpoll_waiting *entry, *next;

	list_for_each_entry_safe(entry, next, &q->backlog, node) {
		if (entry->cmd.file)
			break;
		leave_backlog(entry, -EINTR);
	}
	ngpoll_queue_unlock(q, flags);
}

/*
 * End all commands that have not reached the device. They leave the queue at once, so that none
 * is sent after an earlier one has failed. There may be very many, so this may sleep.
 */
void ngpoll_queue_fail_backlog(struct ngpoll_queue *q, int status)
{
	unsigned long flags = ngpoll_queue_lock(q);
	struct ngpoll_waiting *entry, *next;
	LIST_HEAD(leaving);

	list_splice_init(&q->backlog, &leaving);
	ngpoll_queue_unlock(q, flags);

	list_for_each_entry_safe(entry, next, &leaving, node) {
		flags = ngpoll_queue_lock(q);
		leave_backlog(entry, status);
		ngpoll_queue_unlock(q, flags);
		cond_resched();
	}
}

/* Refuse new commands, and fail all that have not reached the device. May sleep. */
void ngpoll_queue_close(struct ngpoll_queue *q)
{
	unsigned long flags = ngpoll_queue_lock(q);

	if (q->state < NGPOLL_QUEUE_CLOSED)
		WRITE_ONCE(q->state, NGPOLL_QUEUE_CLOSED);
	ngpoll_queue_announce(q);
	ngpoll_queue_unlock(q, flags);
	ngpoll_queue_fail_backlog(q, -ENODEV);
}

/* The device must be unable to reach memory. */
static void end_in_flight(struct ngpoll_queue *q)
{
	struct ngpoll_slot *slot;

	ngpoll_queue_reap(q);
	ngpoll_for_each_busy_slot(q, slot) {
		ngpoll_end_fn end = slot->end;
		struct ngpoll_request *req = retire(q, slot);

		req->status = -EINTR;
		req->result = 0;
		tell_owner(slot, req, end);
	}
}

/* For a closed queue, once the device has let go. */
void ngpoll_queue_cancel(struct ngpoll_queue *q)
{
	unsigned long flags = ngpoll_queue_lock(q);

	end_in_flight(q);
	WRITE_ONCE(q->state, NGPOLL_QUEUE_DEAD);
	ngpoll_queue_unlock(q, flags);
}

/* For a paused queue, once the device has let go: make the rings as new, and keep the backlog. */
void ngpoll_queue_rewind(struct ngpoll_queue *q)
{
	unsigned long flags = ngpoll_queue_lock(q);

	end_in_flight(q);
	ngpoll_inject_rewound(q);
	WRITE_ONCE(q->on_device, false);
	q->deaf = false;
	memset(q->cq, 0, q->depth * sizeof(*q->cq));
	WRITE_ONCE(q->cq_head, 0);
	WRITE_ONCE(q->phase, 1);
	q->sq_tail = 0;
	q->unacknowledged = 0;
	ngpoll_queue_unlock(q, flags);
}

/* A burst does not spend a store on its opcodes. */
const char *ngpoll_slot_name(const struct ngpoll_slot *slot, char *name)
{
	if (slot->req->hold == NGPOLL_HOLD_COOKIE)
		return "read or write";
	snprintf(name, NGPOLL_COMMAND_NAME_SIZE, "opcode 0x%02x", slot->opcode);
	return name;
}
