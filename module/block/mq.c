// SPDX-License-Identifier: GPL-2.0
/*
 * The blk-mq front end. A request takes a slot from the same pool as any other command, or waits on
 * the same backlog, so neither kind starves the other. The queue's pause keeps a request waiting
 * through a reset, and the watchdog enforces its timeout: blk-mq is never stopped.
 */
#include "block/internal.h"
#include "compat/private.h"
#include "queue/post.h"

/* 0 for the driver's default. */
static __always_inline u32 timeout_ms(const struct ngpoll_disk *disk, const struct request *rq)
{
	unsigned int limit = READ_ONCE(rq->q->rq_timeout);

	return likely(limit == READ_ONCE(disk->default_timeout)) ? 0 : jiffies_to_msecs(limit);
}

/* A read or write in one piece, with no metadata and no flag that changes its command. */
static __always_inline bool is_plain(struct request *rq)
{
	blk_opf_t mask = REQ_OP_MASK | REQ_FUA | REQ_FAILFAST_DEV | REQ_RAHEAD | REQ_INTEGRITY;

	return ((rq->cmd_flags & mask) == REQ_OP_READ || (rq->cmd_flags & mask) == REQ_OP_WRITE) &&
	       rq->nr_phys_segments == 1;
}

/* Write a plain request straight into the SQ, and start it. After false, @rq is as it was. */
static __always_inline bool post_plain(struct ngpoll_queue *q, struct request *rq)
{
	struct ngpoll_block_cmd *bc = blk_mq_rq_to_pdu(rq);
	struct nvme_common_command *sqe = &q->sq[q->sq_tail].common;
	struct ngpoll_disk *disk = rq->q->queuedata;
	u8 opcode = rq_data_dir(rq) == WRITE ? nvme_cmd_write : nvme_cmd_read;
	union ngpoll_format format = disk->info.format;
	const struct ngpoll_ns *ns = disk->file.ns;
	struct bio_vec data = req_bvec(rq);
	struct ngpoll_slot *slot = q->free;
	u32 len = blk_rq_bytes(rq);
	dma_addr_t addr;

	lockdep_assert_held(&q->lock);
	if (unlikely(q->state != NGPOLL_QUEUE_OPEN || !slot ||
		     format.word != READ_ONCE(ns->format.word) ||
		     format.flags != NGPOLL_FORMAT_BLOCKS || data.bv_len != len ||
		     len > READ_ONCE(ns->ctrl->max_transfer) ||
		     !ngpoll_fits_in_command(data.bv_offset, len, q->caps & NGPOLL_DMA_SGL)))
		return false;
	/* Field by field, because a compiler may clear a whole entry with a slow string store. */
	sqe->opcode = opcode;
	sqe->flags = 0;
	sqe->command_id = slot->id;
	sqe->nsid = cpu_to_le32(ns->nsid);
	memset(sqe->cdw2, 0, sizeof(sqe->cdw2));
	sqe->metadata = 0;
	put_unaligned_le64(ngpoll_sector_to_lba(disk, blk_rq_pos(rq)), &sqe->cdw10);
	sqe->cdw12 = cpu_to_le32((len >> format.lba_shift) - 1);
	sqe->cdw13 = 0;
	sqe->cdw14 = 0;
	sqe->cdw15 = 0;
	slot->nsid = ns->nsid;
	addr = ngpoll_queue_map_page(q, &disk->file, data.bv_page, data.bv_offset, len,
				     ngpoll_plain_direction(opcode), false);
	if (unlikely(addr == DMA_MAPPING_ERROR))
		return false;
	ngpoll_point_at(sqe, addr, len, !ngpoll_fits_in_command(data.bv_offset, len, false));
	ngpoll_queue_occupy(q, slot, &bc->req, ngpoll_block_end, q, opcode, len,
			    timeout_ms(disk, rq));
	/* The request cannot end before the lock is dropped. */
	blk_mq_start_request(rq);
	return true;
}

static __always_inline blk_status_t prepare(struct ngpoll_queue *q, struct request *rq)
{
	struct ngpoll_block_cmd *bc = blk_mq_rq_to_pdu(rq);
	struct ngpoll_disk *disk = rq->q->queuedata;
	struct ngpoll_cmd *cmd = &bc->waiting.cmd;
	blk_status_t status;

	cmd->file = &disk->file;
	cmd->ns = disk->file.ns;
	cmd->poller = q;
	cmd->timeout_ms = timeout_ms(disk, rq);
	status = ngpoll_block_translate(rq, cmd);
	if (unlikely(status) && cmd->scatter)
		ngpoll_block_release_data(cmd);
	return status;
}

static __always_inline struct ngpoll_waiting *start(struct request *rq)
{
	struct ngpoll_block_cmd *bc = blk_mq_rq_to_pdu(rq);

	blk_mq_start_request(rq);
	bc->waiting.next = NULL;
	return &bc->waiting;
}

static noinline blk_status_t end_unsent(struct ngpoll_queue *q, struct request *rq)
{
	/* @rq may have been the last of one submission, so write the SQ doorbell. */
	ngpoll_queue_submit_chain(q, NULL, true);
	blk_mq_start_request(rq);
	blk_mq_end_request(rq, BLK_STS_OK);
	return BLK_STS_OK;
}

static bool submit_plain(struct ngpoll_queue *q, struct request *rq, bool last)
{
	unsigned long flags = ngpoll_queue_lock(q);
	bool posted = post_plain(q, rq);

	if (posted && last)
		ngpoll_queue_write_sq_db(q);
	ngpoll_queue_unlock(q, flags);
	return posted;
}

static blk_status_t queue_rq(struct blk_mq_hw_ctx *hctx, const struct blk_mq_queue_data *data)
{
	struct ngpoll_queue *q = hctx->driver_data;
	blk_status_t status;

	if (is_plain(data->rq) && likely(submit_plain(q, data->rq, data->last)))
		return BLK_STS_OK;
	status = prepare(q, data->rq);
	if (likely(!status))
		ngpoll_queue_submit_chain(q, start(data->rq), data->last);
	else if (status == NGPOLL_STS_NOT_SENT)
		return end_unsent(q, data->rq);
	return status;
}

static void commit_rqs(struct blk_mq_hw_ctx *hctx)
{
	ngpoll_queue_submit_chain(hctx->driver_data, NULL, true);
}

/*
 * Post the plain requests at the head of @list, under one hold of their queue's lock. Returns the
 * queue whose doorbell the caller must write, or NULL.
 */
static struct ngpoll_queue *submit_leading_plain(REQUEST_LIST *list)
{
	struct request *rq = rq_list_peek(list);
	struct blk_mq_hw_ctx *hctx;
	struct ngpoll_queue *q;
	unsigned long flags;

	if (!rq || !is_plain(rq))
		return NULL;
	hctx = rq->mq_hctx;
	q = hctx->driver_data;
	flags = ngpoll_queue_lock(q);
	while (likely(post_plain(q, rq))) {
		rq_list_pop(list);
		rq = rq_list_peek(list);
		if (!rq || rq->mq_hctx != hctx || !is_plain(rq))
			break;
	}
	if (likely(!rq))
		ngpoll_queue_write_sq_db(q);
	ngpoll_queue_unlock(q, flags);
	return rq ? q : NULL;
}

/* Requests left on @list go through queue_rq(), which can return their error. */
static void queue_rqs(REQUEST_LIST *list)
{
	struct ngpoll_waiting *first = NULL, **last = &first;
	struct ngpoll_queue *q = submit_leading_plain(list);
	struct request *rq;

	while ((rq = rq_list_peek(list))) {
		struct ngpoll_queue *its = rq->mq_hctx->driver_data;

		if (unlikely(its != q && q)) {
			ngpoll_queue_submit_chain(q, first, true);
			first = NULL;
			last = &first;
		}
		q = its;
		if (unlikely(prepare(q, rq)))
			break;
		*last = start(rq_list_pop(list));
		last = &(*last)->next;
	}
	if (q)
		ngpoll_queue_submit_chain(q, first, true);
}

/* The watchdog enforces timeouts. Without this callback, a disk would have no queue/io_timeout. */
static enum blk_eh_timer_return timeout(struct request *rq)
{
	return BLK_EH_RESET_TIMER;
}

static int init_request(struct blk_mq_tag_set *set, struct request *rq, unsigned int index,
			INIT_REQUEST_NODE node)
{
	struct ngpoll_block_cmd *bc = blk_mq_rq_to_pdu(rq);

	*bc = (struct ngpoll_block_cmd) {
		.req.chains = true,
		.waiting.cmd = { .req = &bc->req, .end = ngpoll_block_end },
		.waiting.embedded = true,
	};
	return 0;
}

/* Polled queues are assigned to CPUs in order, so any beyond the CPU count are never used. */
static unsigned int nr_routed_poll_queues(const struct ngpoll_ctrl *ctrl)
{
	return min(ctrl->nr_poll_queues, num_possible_cpus());
}

static unsigned int context_of_queue(const struct ngpoll_ctrl *ctrl, const struct ngpoll_queue *q)
{
	unsigned int index = 0;

	while (ngpoll_shared_queue(ctrl, index) != q)
		index++;
	return index;
}

static int init_hctx(struct blk_mq_hw_ctx *hctx, void *ctrl, unsigned int index)
{
	hctx->driver_data = ngpoll_shared_queue(ctrl, index);
	return 0;
}

static void map_queues(struct blk_mq_tag_set *set)
{
	struct blk_mq_queue_map *irq = &set->map[HCTX_TYPE_DEFAULT];
	struct blk_mq_queue_map *polled = &set->map[HCTX_TYPE_POLL];
	const struct ngpoll_ctrl *ctrl = set->driver_data;
	unsigned int cpu;

	irq->nr_queues = ngpoll_nr_irq_queues(ctrl);
	for_each_possible_cpu(cpu)
		irq->mq_map[cpu] = context_of_queue(ctrl, ctrl->routes[cpu].irq);
	if (!ctrl->nr_poll_queues)
		return;
	set->map[HCTX_TYPE_READ].nr_queues = 0;
	polled->queue_offset = irq->nr_queues;
	polled->nr_queues = nr_routed_poll_queues(ctrl);
	for_each_possible_cpu(cpu)
		polled->mq_map[cpu] = context_of_queue(ctrl, ctrl->routes[cpu].polled);
}

static const struct blk_mq_ops ops = {
	.queue_rq = queue_rq,
	.commit_rqs = commit_rqs,
	.queue_rqs = queue_rqs,
	.poll = ngpoll_block_poll,
	.complete = ngpoll_block_complete,
	.timeout = timeout,
	.init_hctx = init_hctx,
	.init_request = init_request,
	.map_queues = map_queues,
};

/* Call before adding a disk. Only the first call that succeeds does anything. */
int ngpoll_block_start(struct ngpoll_ctrl *ctrl)
{
	struct blk_mq_tag_set *set = &ctrl->disks.tags;
	int ret;

	if (set->ops)
		return 0;
	ret = ngpoll_block_reserve(ctrl);
	if (ret)
		return ret;
	*set = (struct blk_mq_tag_set) {
		.ops = &ops,
		.nr_maps = ctrl->nr_poll_queues ? HCTX_MAX_TYPES : 1,
		.nr_hw_queues = ngpoll_nr_irq_queues(ctrl) + nr_routed_poll_queues(ctrl),
		.queue_depth = ctrl->io_queues[0]->depth - 1,
		.cmd_size = sizeof(struct ngpoll_block_cmd),
		.numa_node = dev_to_node(&ctrl->pdev->dev),
		/*
		 * Otherwise a CPU could not go offline until its requests had ended, and requests
		 * paused for a sleep do not end. The watchdog polls in place of the CPU's
		 * interrupt.
		 */
		.flags = BLK_MQ_F_SHOULD_MERGE | BLK_MQ_F_NO_HOTPLUG_WAIT,
		.driver_data = ctrl,
	};
	ret = blk_mq_alloc_tag_set(set);
	if (ret) {
		set->ops = NULL;
		ngpoll_block_unreserve(ctrl);
	}
	return ret;
}

/* Call after the last disk has been removed. */
void ngpoll_block_stop(struct ngpoll_ctrl *ctrl)
{
	if (!ctrl->disks.tags.ops)
		return;
	blk_mq_free_tag_set(&ctrl->disks.tags);
	ngpoll_block_unreserve(ctrl);
}
