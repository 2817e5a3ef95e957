/* SPDX-License-Identifier: GPL-2.0 */
/* The queue layer. No other layer touches a submission queue, a completion queue or a doorbell. */
#ifndef NGPOLL_QUEUE_H
#define NGPOLL_QUEUE_H

#include <linux/blkdev.h>
#include <linux/interrupt.h>
#include <linux/tracepoint-defs.h>

#include "cmd/buffers.h"
#include "queue/backlog.h"
#include "uapi/ngpoll.h"

enum ngpoll_queue_state {
	NGPOLL_QUEUE_OPEN,
	NGPOLL_QUEUE_BACKLOGGED,	/* new commands wait behind older ones */
	NGPOLL_QUEUE_PAUSED,		/* new commands wait for ngpoll_queue_resume() */
	NGPOLL_QUEUE_CLOSED,		/* new commands fail; the device may still complete */
	NGPOLL_QUEUE_DEAD,		/* nothing is in flight; the SQ and CQ may be freed */
};

/* Why a queue is paused. */
#define NGPOLL_PAUSE_SCAN	BIT(0)
#define NGPOLL_PAUSE_RESET	BIT(1)	/* the driver's own admin commands are still sent */
#define NGPOLL_PAUSE_HALT	BIT(2)	/* those fail too, so their senders drop their locks */
#define NGPOLL_PAUSE_DELETED	BIT(3)	/* the queues are being deleted before a halt */
#define NGPOLL_PAUSE_REDIRECTED	BIT(4)	/* the drive did not recreate this queue */
#define NGPOLL_PAUSE_FIRMWARE	BIT(5)

/* How a command counts in its disk's statistics. */
enum ngpoll_kind {
	NGPOLL_NOT_COUNTED,
	NGPOLL_KIND_WRITE,	/* these two are the opcodes */
	NGPOLL_KIND_READ,
	NGPOLL_KIND_DISCARD,
	NGPOLL_KIND_FLUSH,
	NGPOLL_KIND_OTHER,	/* only towards the busy time */
};

/* For a command that is counted, and is not a bulk one. Its file keeps @bdev alive. */
struct ngpoll_stats_record {
	struct block_device *bdev;
	u32 sectors;
	u32 start;		/* in jiffies */
};

struct ngpoll_slot {
	struct ngpoll_request *req;	/* NULL while the slot is free */
	union {
		ngpoll_end_fn end;
		u64 weight;		/* instead, for a bulk command; see stats.h */
		struct ngpoll_slot *next_free;
	};
	const void *poller;
	struct ngpoll_mapping map;
	struct ngpoll_slot_clock {
		u32 timeout_ms;
		u32 age_ms:31;		/* 0 until the watchdog sees it */
		u32 aborted:1;
	} clock;
	u16 id;
	u8 opcode;
	u8 kind;		/* for a bulk command, valid only with the queue's @bulk_bdev */
	u32 nsid;		/* not set for a bulk command; see the queue's @lease_nsid */
} ____cacheline_aligned;

struct ngpoll_redirect {
	struct work_struct work;
	struct ngpoll_line line;	/* on the first I/O queue, under that queue's lock */
	struct llist_head returned;
	unsigned int in_flight;
};

struct ngpoll_peek {
	struct mutex lock;		/* nests inside mmap_lock */
	struct address_space *mapping;	/* of the lessee's file, once that has mapped the CQ */
	bool revoked;
};

/* Updated under the queue's lock. */
struct ngpoll_queue_counters {
	u64 submitted;
	u64 completed;
	u64 bytes;		/* of the data of the commands submitted */
	u64 doorbells;
	u64 backlogged;
	u64 errors;		/* completions with a status */
};

struct ngpoll_queue {
	/* Every command uses these. */
	spinlock_t lock;	/* covers all that changes, here and in the slots */
	u16 depth;
	u16 sq_tail;
	u16 cq_head;
	u16 sq_pending;		/* posted since the last submission doorbell */
	u16 in_flight;
	u8 phase;
	u8 state;
	bool polled;
	u8 caps;		/* NGPOLL_DMA_* */
	u16 cq_pending;		/* reaped since the last completion doorbell */
	struct nvme_command *sq;
	struct nvme_completion *cq;
	struct ngpoll_slot *free;
	struct device *dma_dev;
	struct blk_plug *plug;	/* the plug that @unplug is on */

	/* Every submission or reaping pass uses these. */
	struct ngpoll_slot *slots;	/* a power of two of them, so any ID finds one */
	u32 slot_mask;
	u16 generation;		/* what a slot's ID advances by */
	u16 cq_limit;		/* see ngpoll_queue_cq_is_filling() */
	bool shadowed;
	bool irq_lost;		/* its interrupt does not arrive, so the watchdog polls */
	u32 __iomem *sq_doorbell;
	u32 __iomem *cq_doorbell;
	struct blk_plug_cb unplug;
	struct ngpoll_queue_counters counters;
	struct ngpoll_cache *cache;	/* NULL without NGPOLL_DMA_CACHE */
	struct ngpoll_stats_record *records;	/* each belongs to the slot of the same index */
	struct block_device *bulk_bdev;	/* where bulk commands are counted, or NULL */
	u64 bulk_sums[NGPOLL_KIND_READ + 1];	/* weights by kind, which are not yet counted */

	/* The rest is cold. */
	struct ngpoll_backlog backlog;
	struct work_struct backlog_work, sweep_work;
	struct ngpoll_waiting *spare_entries;	/* up to @depth, for as long as commands wait */
	u16 nr_spare_entries;
	u8 pauses;
	u64 completed_when_checked;
	struct ngpoll_redirect redirect;
	ngpoll_end_fn end_bulk;
	struct ngpoll_peek peek;
	struct ngpoll_replay replay;
	struct ngpoll_spares spares;
	struct ngpoll_ctrl *ctrl;
	dma_addr_t sq_addr;
	dma_addr_t cq_addr;
	int vector;		/* unused while it is polled */
	u16 id;
	u16 capacity;		/* of the SQ and the CQ; new firmware may allow less @depth */
	bool has_irq;
	bool on_device;		/* created, and not deleted since */
	bool dedicated;
	bool leased;
	u32 lease_nsid;		/* this and @lessee are under the scan lock */
	kuid_t lessee;		/* INVALID_UID for a lessee with CAP_SYS_ADMIN */
	struct pid *holder;	/* the process that took the last lease */
} ____cacheline_aligned;

/* No interrupt handler or timer waits for a polled queue's lock, so interrupts stay on. */
static __always_inline unsigned long ngpoll_queue_lock_as(struct ngpoll_queue *q, bool polled)
	__acquires(&q->lock)
{
	unsigned long flags = 0;

	if (likely(polled))
		spin_lock(&q->lock);
	else
		spin_lock_irqsave(&q->lock, flags);
	return flags;
}

static __always_inline void ngpoll_queue_unlock_as(struct ngpoll_queue *q, bool polled,
						   unsigned long flags) __releases(&q->lock)
{
	if (likely(polled))
		spin_unlock(&q->lock);
	else
		spin_unlock_irqrestore(&q->lock, flags);
}

static __always_inline unsigned long ngpoll_queue_lock(struct ngpoll_queue *q) __acquires(&q->lock)
{
	return ngpoll_queue_lock_as(q, q->polled);
}

static __always_inline void ngpoll_queue_unlock(struct ngpoll_queue *q, unsigned long flags)
	__releases(&q->lock)
{
	ngpoll_queue_unlock_as(q, q->polled, flags);
}

/* shadow.c. There is a page of doorbell values, and then a page of event indices. */
#define NGPOLL_SHADOW_BYTES	(2 * NGPOLL_PAGE_SIZE)
void ngpoll_shadow_clear(struct ngpoll_queue *q);
void ngpoll_shadow_write_db(struct ngpoll_queue *q, u32 __iomem *doorbell, u16 value);

/* trace.c */
DECLARE_TRACEPOINT(ngpoll_submit);
DECLARE_TRACEPOINT(ngpoll_complete);
void ngpoll_trace_posted(const struct ngpoll_queue *q, unsigned int count);
void ngpoll_trace_reaped(const struct ngpoll_queue *q, unsigned int count);

static __always_inline void ngpoll_queue_write_db(struct ngpoll_queue *q, u32 __iomem *doorbell,
						  u16 value)
{
	lockdep_assert_held(&q->lock);
	if (unlikely(q->shadowed)) {
		ngpoll_shadow_write_db(q, doorbell, value);
		return;
	}
	q->counters.doorbells++;
	/* writel() orders the stores to the SQ before the doorbell write. */
	writel(value, doorbell);
}

static __always_inline void ngpoll_queue_write_cq_db(struct ngpoll_queue *q)
{
	q->cq_pending = 0;
	ngpoll_queue_write_db(q, q->cq_doorbell, q->cq_head);
}

/*
 * A polled queue returns its completion entries only when they may come to fill three quarters of
 * the CQ. The rest is a margin, for drives that stop fetching commands before the CQ is full.
 */
static __always_inline bool ngpoll_queue_cq_is_filling(const struct ngpoll_queue *q)
{
	return unlikely(q->in_flight + q->cq_pending >= q->cq_limit) && q->cq_pending;
}

/* Tell the device about the commands that have been posted. */
static inline void ngpoll_queue_write_sq_db(struct ngpoll_queue *q)
{
	unsigned int posted = q->sq_pending;

	lockdep_assert_held(&q->lock);
	if (!posted)
		return;
	q->sq_pending = 0;
	q->counters.submitted += posted;
	if (tracepoint_enabled(ngpoll_submit))
		ngpoll_trace_posted(q, posted);
	if (ngpoll_queue_cq_is_filling(q))
		ngpoll_queue_write_cq_db(q);
	ngpoll_queue_write_db(q, q->sq_doorbell, q->sq_tail);
}

/* Put @slot in front of the free list @free, under its next generation. Returns the new list. */
static __always_inline struct ngpoll_slot *ngpoll_slot_free(struct ngpoll_slot *slot,
							    struct ngpoll_slot *free,
							    u16 generation)
{
	slot->req = NULL;
	slot->id += generation;
	slot->next_free = free;
	return slot;
}

static __always_inline bool ngpoll_cqe_is_new(const struct nvme_completion *cqe, u8 phase)
{
	return !((le16_to_cpu(READ_ONCE(cqe->status)) ^ phase) & 1);
}

/* @q must not be dead. Without the lock the answer is a hint, which the next call corrects. */
static __always_inline bool ngpoll_queue_has_completion(const struct ngpoll_queue *q)
{
	return ngpoll_cqe_is_new(&q->cq[READ_ONCE(q->cq_head)], READ_ONCE(q->phase));
}

/* Takes no lock. An interrupt queue is left to its handler. */
static __always_inline bool ngpoll_queue_worth_polling(const struct ngpoll_queue *q)
{
	bool pending;

	/* The SQ and CQ are freed an RCU grace period after the queue becomes dead. */
	rcu_read_lock_sched();
	pending = q->polled && READ_ONCE(q->state) != NGPOLL_QUEUE_DEAD &&
		  ngpoll_queue_has_completion(q);
	rcu_read_unlock_sched();
	return pending;
}

static inline struct ngpoll_slot *ngpoll_next_busy_slot(const struct ngpoll_queue *q,
							struct ngpoll_slot *slot)
{
	for (; slot < q->slots + q->depth; slot++)
		if (slot->req)
			return slot;
	return NULL;
}

#define ngpoll_for_each_busy_slot(q, slot)				\
	for ((slot) = ngpoll_next_busy_slot(q, (q)->slots); (slot);	\
	     (slot) = ngpoll_next_busy_slot(q, (slot) + 1))

#define NGPOLL_COMMAND_NAME_SIZE	sizeof("opcode 0x00")
const char *ngpoll_slot_name(const struct ngpoll_slot *slot, char *name);

static inline bool ngpoll_slot_awaits_event(const struct ngpoll_queue *q,
					    const struct ngpoll_slot *slot)
{
	return !q->id && slot->clock.timeout_ms == NGPOLL_NO_TIMEOUT;
}

/* waiting.c */
void ngpoll_waiting_init(struct ngpoll_queue *q);
void ngpoll_waiting_exit(struct ngpoll_queue *q);
void ngpoll_waiting_end(struct ngpoll_waiting *entry, int status, u64 result);
void ngpoll_queue_run_backlog(struct ngpoll_queue *q);
int ngpoll_queue_join(struct ngpoll_queue *q, const struct ngpoll_cmd *cmd,
		      ngpoll_abandoned_fn abandoned);
int ngpoll_queue_join_entry(struct ngpoll_queue *q, struct ngpoll_waiting *entry);
void ngpoll_queue_join_chain(struct ngpoll_queue *q, struct ngpoll_waiting *entry,
			     struct ngpoll_line *line);
void ngpoll_queue_withdraw(struct ngpoll_queue *q, struct ngpoll_waiting *entry);
void ngpoll_queue_withdraw_own(struct ngpoll_queue *q, int status);
void ngpoll_queue_sweep(struct ngpoll_queue *q);

/* cache.c */
void ngpoll_cache_forget(struct ngpoll_file *file);

/* lasting.c */
int ngpoll_lasting_create(struct ngpoll_file *file);
void ngpoll_lasting_destroy(struct ngpoll_lasting *table);
void ngpoll_lasting_look_up(struct ngpoll_lasting *table, struct ngpoll_cmd *cmd,
			    unsigned long addr);
dma_addr_t ngpoll_lasting_map(struct ngpoll_lasting *table, struct ngpoll_mapping *map,
			      struct page *page, u32 offset, u32 len);

/* execute.c */
int ngpoll_execute(struct ngpoll_queue *q, const struct ngpoll_cmd *cmd,
		   ngpoll_abandoned_fn abandoned);

/* peek.c */
size_t ngpoll_peek_bytes(const struct ngpoll_queue *q);
int ngpoll_peek_mmap(struct ngpoll_queue *q, struct vm_area_struct *vma);
void ngpoll_peek_end(struct ngpoll_queue *q);
void ngpoll_peek_revoke(struct ngpoll_queue *q);

/*
 * Where the next completion will appear. Commands that wait may be posted, completed and reaped by
 * others, even across a reset, so then only a kick can tell.
 */
static __always_inline u32 ngpoll_peek_word(const struct ngpoll_queue *q)
{
	lockdep_assert_held(&q->lock);
	if (unlikely(q->backlog.nr_commands))
		return NGPOLL_PEEK_KICK;
	return q->cq_head | q->phase * NGPOLL_PEEK_PHASE;
}

/* redirect.c */
void ngpoll_redirect_init(struct ngpoll_queue *q);

/* setup.c */
struct ngpoll_queue *ngpoll_queue_alloc(struct ngpoll_ctrl *ctrl, u16 id, u16 depth, int vector,
					bool polled);
void ngpoll_queue_renew(struct ngpoll_queue *q, ngpoll_end_fn end_bulk);
void ngpoll_queue_resize(struct ngpoll_queue *q, u32 most);
int ngpoll_queue_set_polled(struct ngpoll_queue *q, bool polled);
int ngpoll_queue_request_irq(struct ngpoll_queue *q);
void ngpoll_queue_free_irq(struct ngpoll_queue *q);
void ngpoll_queue_free_sq_cq(struct ngpoll_queue *q);
void ngpoll_queue_free(struct ngpoll_queue *q);

/* queue.c */
bool ngpoll_queue_try_submit(struct ngpoll_queue *q, struct ngpoll_cmd *cmd);

/* Send a checked command, or put it on the backlog. Has the contract of ngpoll_queue_join(). */
static __always_inline int ngpoll_queue_submit(struct ngpoll_queue *q, struct ngpoll_cmd *cmd,
					       ngpoll_abandoned_fn abandoned)
{
	return likely(ngpoll_queue_try_submit(q, cmd)) ? 0 : ngpoll_queue_join(q, cmd, abandoned);
}

void ngpoll_queue_submit_chain(struct ngpoll_queue *q, struct ngpoll_waiting *first, bool last);
struct ngpoll_request *ngpoll_queue_poll(struct ngpoll_queue *q, const void *poller);
irqreturn_t ngpoll_queue_irq(int irq, void *data);

/* For these, the caller holds the lock. */
void ngpoll_queue_reap(struct ngpoll_queue *q);
void ngpoll_queue_mark_premapped(struct ngpoll_queue *q);
bool ngpoll_queue_is_busy(struct ngpoll_queue *q, u32 nsid);

void ngpoll_queue_pause(struct ngpoll_queue *q, u8 reason);
bool ngpoll_queue_reap_idle(struct ngpoll_queue *q, u32 nsid);
void ngpoll_queue_rewind(struct ngpoll_queue *q);
void ngpoll_queue_resume(struct ngpoll_queue *q, u8 reason);
void ngpoll_queue_close(struct ngpoll_queue *q);
void ngpoll_queue_cancel(struct ngpoll_queue *q);

#endif
