// SPDX-License-Identifier: GPL-2.0
/* The vfio engine's I/O path: a polled queue pair for each drive, with no system call or lock. */
#include <nvme/types.h>
#include <stdlib.h>
#include <unistd.h>

#include "poller.h"

/* A long completion ring makes its doorbell rare. */
#define CQ_ENTRIES		1024
#define IO_TIMEOUT_NS		(30 * NSEC_PER_SEC)
/* Reading the clock costs more than a poll does. */
#define POLLS_PER_CLOCK_READ	4096
#define SUSPICIOUS_SILENCE_NS	(NSEC_PER_SEC / 10)

static noinline uint64_t fill_prp_list(struct poller *p, const struct qpair *qp,
				       const struct tracker *tracker, uint64_t second, uint64_t end)
{
	size_t id = tracker - p->trackers;
	uint64_t *list = (uint64_t *)(p->prp_lists + id * p->prp_list_bytes), *entry = list;

	for (; second < end; second += HW_PAGE_SIZE)
		*entry++ = htole64(second);
	return (uintptr_t)list + qp->iova_offset;
}

static __always_inline struct hw_sqe *entry_after(const struct qpair *qp, struct hw_sqe *entry)
{
	return unlikely(entry + 1 == qp->sq_end) ? qp->sq : entry + 1;
}

/* The command ID, in its place in an entry's first word. */
static __always_inline uint64_t id_field(const struct poller *p, const struct tracker *tracker)
{
	return ((uintptr_t)tracker - (uintptr_t)p->trackers) * ((1 << 16) / sizeof(*tracker));
}

/* The second PRP, for data from the address @first up to @end. */
static __always_inline uint64_t second_prp(struct poller *p, const struct qpair *qp,
					   const struct tracker *tracker, uint64_t first,
					   uint64_t end)
{
	uint64_t second = (first | (HW_PAGE_SIZE - 1)) + 1;

	if (likely((first ^ (end - 1)) < HW_PAGE_SIZE))
		return 0;
	return end <= second + HW_PAGE_SIZE ? second : fill_prp_list(p, qp, tracker, second, end);
}

/* It is compiled three times, so that one plain drive pays neither for others nor for metadata. */
static __always_inline unsigned int write_commands(struct poller *p, const struct ngpoll_io *ios,
						   unsigned int count, bool metadata, bool alone)
{
	const struct ngpoll_io *io, *end = ios + count;
	const struct target *only = p->q.targets;
	/* With several drives, each I/O chooses these two anew. */
	struct hw_sqe *entry = p->qpairs->sq_next;
	struct qpair *qp = p->qpairs;
	struct tracker *free = p->free;

	for (io = ios; io < end; io++) {
		const struct target *target = alone ? only : checked_target(&p->q, io);
		struct tracker *tracker = free;
		uint64_t opcode, blocks, first, last, prp2;

		if (unlikely(alone ? io->ns || !io_suits(&p->q, only, io) : !target))
			break;
		/* Read before the stores, which the compiler must assume to change them. */
		opcode = io->op;
		blocks = io->blocks - 1;
		if (!alone) {
			qp = target->channel;
			entry = qp->sq_next;
		}
		first = (uintptr_t)io->buffer + qp->iova_offset;
		last = first + (metadata ? io_data_bytes(target, io) : io_bytes(target, io));
		prp2 = second_prp(p, qp, tracker, first, last);

		free = tracker->link;
		tracker->link = qp;
		tracker->user_data = io->user_data;
		hw_write_sqe(entry, (struct hw_sqe) {
			.head = qp->head | id_field(p, tracker) | opcode,
			.metadata = metadata && target->separate_metadata ? last : 0,
			.prp1 = first,
			.prp2 = prp2,
			.cdw10_11 = io->lba,
			.cdw12_13 = blocks | (metadata ? target->control << 16 : 0),
			.cdw14_15 = metadata ? (uint32_t)io->lba : 0,
		});
		entry = entry_after(qp, entry);
		if (!alone)
			qp->sq_next = entry;
	}
	if (alone)
		qp->sq_next = entry;
	p->free = free;
	return io - ios;
}

static unsigned int prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios, unsigned int count)
{
	struct poller *p = to_poller(q);

	if (p->has_metadata)
		return write_commands(p, ios, count, true, false);
	return q->nr_targets == 1 ? write_commands(p, ios, count, false, true) :
				    write_commands(p, ios, count, false, false);
}

static int stage(struct ngpoll_queue *q, const struct request *request)
{
	const struct ngpoll_cmd *cmd = request->cmd;
	struct hw_sqe sqe = hw_sqe_of(cmd, request->target->nsid);
	struct qpair *qp = request->target->channel;
	struct poller *p = to_poller(q);
	struct tracker *tracker = p->free;

	if (request->nr_vectors) {
		int ret = ngpoll_vfio_describe(q, request, tracker - p->trackers, &sqe);

		if (ret)
			return ret;
	} else if (cmd->data_bytes) {
		sqe.prp1 = ngpoll_vfio_address(q, qp, cmd->data, cmd->data_bytes);
		sqe.prp2 = second_prp(p, qp, tracker, sqe.prp1, sqe.prp1 + cmd->data_bytes);
	}
	if (cmd->metadata_bytes)
		sqe.metadata = ngpoll_vfio_address(q, qp, cmd->metadata, cmd->metadata_bytes);
	p->free = tracker->link;
	tracker->link = qp;
	tracker->user_data = request->user_data;
	sqe.head |= id_field(p, tracker);
	hw_write_sqe(qp->sq_next, sqe);
	qp->sq_next = entry_after(qp, qp->sq_next);
	return 0;
}

static __always_inline void announce(struct qpair *qp)
{
	ptrdiff_t staged = qp->sq_next - qp->sq_announced;

	if (!staged)
		return;
	qp->in_flight += staged < 0 ? staged + qp->rings.sq_entries : staged;
	qp->sq_announced = qp->sq_next;
	/* Return completion entries only when they may come to fill three quarters of the ring. */
	if (unlikely(qp->in_flight + qp->unacknowledged >= qp->cq_limit) && qp->unacknowledged) {
		hw_ring(qp->cq_doorbell, qp->cq_next - qp->cq);
		qp->unacknowledged = 0;
	}
	hw_ring(qp->sq_doorbell, qp->sq_next - qp->sq);
}

static int submit(struct ngpoll_queue *q)
{
	struct poller *p = to_poller(q);
	struct qpair *qp;

	for (qp = p->qpairs; qp < p->qpairs_end; qp++)
		announce(qp);
	return 0;
}

static __always_inline struct ngpoll_completion *
harvest(struct poller *p, struct qpair *qp, struct ngpoll_completion *out,
	const struct ngpoll_completion *end)
{
	const struct ngpoll_completion *start = out;
	struct tracker *trackers = p->trackers, *free = p->free;
	const struct hw_cqe *cqe = qp->cq_next;
	uint32_t phase = qp->phase;
	size_t depth = p->q.depth;

	while (out < end) {
		uint32_t tag = hw_read_tag(cqe);
		size_t id = (uint16_t)tag;
		struct tracker *tracker;

		if ((tag & HW_PHASE) != phase)
			break;
		/* The result and the data are valid only once the phase says so. */
		hw_after_phase();
		out->result = le64toh(cqe->result);
		if (unlikely(++cqe == qp->cq_end)) {
			cqe = qp->cq;
			phase ^= HW_PHASE;
		}
		/* The device wrote the ring, so each of its lines is a miss. */
		__builtin_prefetch(cqe + 64 / sizeof(*cqe));

		tracker = &trackers[id];
		if (unlikely(id >= depth || tracker->link != qp)) {
			/* A drive that completes what it was not given cannot be trusted. */
			ngpoll_vfio_check(qp->ctrl, -EPROTO);
			break;
		}
		out->user_data = tracker->user_data;
		out++->status = HW_STATUS(tag);
		tracker->link = free;
		free = tracker;
	}
	p->free = free;
	qp->cq_next = cqe;
	qp->phase = phase;
	qp->in_flight -= out - start;
	qp->unacknowledged += out - start;
	return out;
}

/* A drive that answers nothing for IO_TIMEOUT_NS is disabled, and its commands fail. */
static __cold noinline struct ngpoll_completion *
handle_silence(struct poller *p, struct qpair *qp, struct ngpoll_completion *out,
	       const struct ngpoll_completion *end)
{
	uint64_t now = now_ns();
	struct tracker *tracker;
	int death;

	if (qp->empty_polls == POLLS_PER_CLOCK_READ)
		qp->silent_since = now;
	if (now - qp->silent_since < SUSPICIOUS_SILENCE_NS)
		return out;
	death = ngpoll_vfio_check(qp->ctrl,
				  now - qp->silent_since > IO_TIMEOUT_NS ? -ETIMEDOUT : 0);
	if (!death)
		return out;

	out = harvest(p, qp, out, end);
	for (tracker = p->trackers; qp->in_flight && out < end; tracker++) {
		if (tracker->link != qp)
			continue;
		*out++ = (struct ngpoll_completion) {
			.user_data = tracker->user_data,
			.status = death,
		};
		tracker->link = p->free;
		p->free = tracker;
		qp->in_flight--;
	}
	return out;
}

static int reap(struct ngpoll_queue *q, struct ngpoll_completion *first, unsigned int min,
		unsigned int max)
{
	struct ngpoll_completion *out = first;
	struct poller *p = to_poller(q);
	struct qpair *qp = p->reap_first;

	submit(q);
	for (;;) {
		struct ngpoll_completion *before = out;

		out = harvest(p, qp, out, first + max);
		if (out != before)
			qp->empty_polls = 0;
		else if (qp->in_flight && unlikely(++qp->empty_polls % POLLS_PER_CLOCK_READ == 0))
			out = handle_silence(p, qp, out, first + max);

		if (++qp == p->qpairs_end)
			qp = p->qpairs;
		/* The next call starts with the drive that this one had no room for. */
		if (out == first + max || (qp == p->reap_first && out >= first + min))
			break;
		/* Leave the core to the SMT sibling. */
		if (qp == p->reap_first)
			hw_relax();
	}
	p->reap_first = qp;
	return out - first;
}

static struct vfio_rings ring_sizes(const struct ngpoll_queue *q, unsigned int target)
{
	unsigned int limit = NVME_CAP_MQES(q->namespaces[target]->vfio->cap) + 1;
	/* Whole pages: some drives take no odd size. One entry always stays empty. */
	unsigned int needed = roundup(q->depth + 1, HW_PAGE_SIZE / sizeof(struct hw_sqe));

	return (struct vfio_rings) {
		.sq_entries = MIN(needed, limit),
		.cq_entries = MIN(MAX(2 * needed, CQ_ENTRIES), limit),
	};
}

static size_t sq_bytes(const struct vfio_rings *rings)
{
	return roundup(rings->sq_entries * sizeof(struct hw_sqe), HW_PAGE_SIZE);
}

static size_t cq_bytes(const struct vfio_rings *rings)
{
	return roundup(rings->cq_entries * sizeof(struct hw_cqe), HW_PAGE_SIZE);
}

static ssize_t dma_bytes(struct ngpoll_queue *q)
{
	struct poller *p = to_poller(q);
	size_t longest = 0, bytes = 0;
	unsigned int i;

	for (i = 0; i < q->nr_targets; i++) {
		struct vfio_rings rings = ring_sizes(q, i);
		const struct target *target = &q->targets[i];

		if (rings.sq_entries <= q->depth)
			return ngpoll_fail(&q->error, EINVAL,
					   "a queue of %s holds %u commands, so a depth of %u is too much. Lower it, or use more threads.",
					   q->namespaces[i]->info.path, rings.sq_entries - 1,
					   q->depth);
		bytes += sq_bytes(&rings) + cq_bytes(&rings);
		longest = MAX(longest, max_data_bytes(q, target));
		p->has_metadata |= target->separate_metadata || target->control;
	}
	/* A power of two, so that no list crosses a page. */
	p->prp_list_bytes = longest > HW_PAGE_SIZE ? HW_LIST_ALIGNMENT : sizeof(uint64_t);
	while (p->prp_list_bytes / sizeof(uint64_t) * HW_PAGE_SIZE < longest)
		p->prp_list_bytes *= 2;
	return bytes + q->depth * p->prp_list_bytes;
}

/* Its rings go at *@memory, which moves past them. */
static int create_qpair(struct ngpoll_queue *q, unsigned int target, char **memory)
{
	struct qpair *qp = &to_poller(q)->qpairs[target];
	uint64_t iova;
	int ret;

	qp->ctrl = q->namespaces[target]->vfio;
	qp->region_iovas = calloc(NR_HANDLES, sizeof(*qp->region_iovas));
	if (!qp->region_iovas)
		return ngpoll_fail_memory(&q->error);
	iova = ngpoll_vfio_reserve(&qp->ctrl->dev, q->mapped_bytes);
	ret = ngpoll_vfio_map(&qp->ctrl->dev, q->buffer, q->mapped_bytes, iova, &q->error);
	if (ret)
		return ret;
	qp->iova = iova;
	qp->iova_offset = qp->iova - (uintptr_t)q->buffer;
	qp->head = hw_head(0, 0, q->targets[target].nsid);
	qp->phase = HW_PHASE;
	qp->rings = ring_sizes(q, target);

	qp->sq = (struct hw_sqe *)*memory;
	qp->sq_next = qp->sq;
	qp->sq_announced = qp->sq;
	qp->sq_end = qp->sq + qp->rings.sq_entries;
	qp->rings.sq_iova = (uintptr_t)qp->sq + qp->iova_offset;
	*memory += sq_bytes(&qp->rings);

	qp->cq = (struct hw_cqe *)*memory;
	qp->cq_next = qp->cq;
	qp->cq_end = qp->cq + qp->rings.cq_entries;
	qp->rings.cq_iova = (uintptr_t)qp->cq + qp->iova_offset;
	*memory += cq_bytes(&qp->rings);

	ret = ngpoll_vfio_create_queue(qp->ctrl, &qp->rings, &q->error);
	if (ret < 0)
		return ret;
	qp->id = ret;
	qp->sq_doorbell = ngpoll_vfio_doorbell(qp->ctrl, qp->id, false);
	qp->cq_limit = qp->rings.cq_entries - qp->rings.cq_entries / 4;
	qp->cq_doorbell = ngpoll_vfio_doorbell(qp->ctrl, qp->id, true);
	q->targets[target].channel = qp;
	return 0;
}

static int create(struct ngpoll_queue *q)
{
	char *memory = q->buffer + roundup(q->buffer_bytes, getpagesize());
	size_t qpair_bytes = q->nr_targets * sizeof(struct qpair);
	struct poller *p = to_poller(q);
	unsigned int i;
	int ret = 0;

	p->trackers = calloc(q->depth, sizeof(*p->trackers));
	p->qpairs = aligned_alloc(__alignof__(struct qpair), qpair_bytes);
	p->qpairs_end = p->qpairs;
	if (!p->trackers || !p->qpairs)
		return ngpoll_fail_memory(&q->error);
	memset(p->qpairs, 0, qpair_bytes);
	p->qpairs_end += q->nr_targets;
	p->reap_first = p->qpairs;
	for (i = 1; i < q->depth; i++)
		p->trackers[i - 1].link = &p->trackers[i];
	p->free = p->trackers;

	for (i = 0; i < q->nr_targets && !ret; i++)
		ret = create_qpair(q, i, &memory);
	p->prp_lists = memory;
	return ret;
}

static void destroy(struct ngpoll_queue *q)
{
	struct poller *p = to_poller(q);
	struct qpair *qp;

	for (qp = p->qpairs; qp < p->qpairs_end; qp++) {
		if (qp->id)
			ngpoll_vfio_delete_queue(qp->ctrl, qp->id);
		if (qp->iova)
			ngpoll_vfio_unmap(&qp->ctrl->dev, qp->iova, q->mapped_bytes);
		free(qp->region_iovas);
	}
	ngpoll_vfio_free_lists(q);
	free(p->qpairs);
	free(p->trackers);
}

const struct engine ngpoll_vfio_engine = {
	.name = "vfio",
	.queue_size = sizeof(struct poller),
	.implied_flags = NGPOLL_QUEUE_POLLED | NGPOLL_QUEUE_HUGE_PAGES | NGPOLL_QUEUE_DEDICATED,
	.open = ngpoll_vfio_ctrl_open,
	.close = ngpoll_vfio_ctrl_close,
	.dma_bytes = dma_bytes,
	.create = create,
	.destroy = destroy,
	.add_region = ngpoll_vfio_add_region,
	.remove_region = ngpoll_vfio_remove_region,
	.prepare = prepare,
	.stage = stage,
	.submit = submit,
	.reap = reap,
	.admin = ngpoll_vfio_admin,
};
