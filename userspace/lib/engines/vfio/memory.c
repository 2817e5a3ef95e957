// SPDX-License-Identifier: GPL-2.0
/* The vfio engine: the addresses at which a drive finds a pool's regions, and lists for vectors. */
#include <sys/mman.h>
#include <unistd.h>

#include "poller.h"

#define USES_SGL		(1U << 14)
#define LAST_SEGMENT		(3ULL << 60)

static_assert(NGPOLL_MAX_VECTORS * 2 * sizeof(uint64_t) <= HW_PAGE_SIZE, "an SGL fits a page");

static size_t whole_pages(size_t bytes)
{
	return roundup(bytes, getpagesize());
}

static uint64_t iova_in(struct ngpoll_queue *q, const struct vfio_ctrl *ctrl, unsigned int handle)
{
	const struct qpair *qp;

	if (q->engine == &ngpoll_vfio_engine)
		for (qp = to_poller(q)->qpairs; qp < to_poller(q)->qpairs_end; qp++)
			if (qp->ctrl == ctrl && qp->region_iovas[handle])
				return qp->region_iovas[handle];
	return 0;
}

/* A pool's queue pairs on one drive share a mapping. Returns 0 if none of them has it. */
static uint64_t shared_iova(struct ngpoll_queue *q, const struct vfio_ctrl *ctrl,
			    unsigned int handle)
{
	struct ngpoll_queue *other = q->view.pool->queues;
	uint64_t iova = iova_in(q, ctrl, handle);

	for (; other && !iova; other = other->view.next)
		iova = iova_in(other, ctrl, handle);
	return iova;
}

/* Nothing records where a command's data is, so this cannot see that the region is in use. */
int ngpoll_vfio_remove_region(struct ngpoll_queue *q, const struct region *region)
{
	struct qpair *qp;

	for (qp = to_poller(q)->qpairs; qp < to_poller(q)->qpairs_end; qp++) {
		uint64_t iova = qp->region_iovas[region->handle];

		qp->region_iovas[region->handle] = 0;
		if (!iova || shared_iova(q, qp->ctrl, region->handle))
			continue;
		ngpoll_vfio_unmap(&qp->ctrl->dev, iova, whole_pages(region->bytes));
		ngpoll_vfio_give_back(&qp->ctrl->dev, iova, whole_pages(region->bytes));
	}
	return 0;
}

int ngpoll_vfio_add_region(struct ngpoll_queue *q, const struct region *region,
			   struct ngpoll_error *error)
{
	size_t bytes = whole_pages(region->bytes);
	struct qpair *qp;

	for (qp = to_poller(q)->qpairs; qp < to_poller(q)->qpairs_end; qp++) {
		uint64_t iova = shared_iova(q, qp->ctrl, region->handle);
		int ret = 0;

		if (!iova) {
			iova = ngpoll_vfio_borrow(&qp->ctrl->dev, bytes);
			ret = ngpoll_vfio_map(&qp->ctrl->dev, region->start, bytes, iova, NULL);
		}
		if (ret) {
			ngpoll_vfio_give_back(&qp->ctrl->dev, iova, bytes);
			ngpoll_vfio_remove_region(q, region);
			return ngpoll_fail_region(error, -ret, bytes);
		}
		qp->region_iovas[region->handle] = iova;
	}
	return 0;
}

/* For checked memory. If another thread has since unregistered it, the IOMMU refuses it. */
uint64_t ngpoll_vfio_address(struct ngpoll_queue *q, const struct qpair *qp, const void *memory,
			     size_t bytes)
{
	const struct region *region = ngpoll_find_region(q, memory, bytes);

	if (!region)
		return 0;
	if (region->handle == OWN_HANDLE)
		return (uintptr_t)memory + qp->iova_offset;
	return qp->region_iovas[region->handle] + ((const char *)memory - region->start);
}

static size_t lists_bytes(const struct ngpoll_queue *q)
{
	return whole_pages(q->depth * HW_PAGE_SIZE);
}

static int map_lists(struct ngpoll_queue *q, struct qpair *qp)
{
	struct poller *p = to_poller(q);
	uint64_t iova;
	int ret;

	if (!p->vector_lists) {
		void *lists = mmap(NULL, lists_bytes(q), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (lists == MAP_FAILED)
			return ngpoll_fail_memory(&q->error);
		p->vector_lists = lists;
	}
	iova = ngpoll_vfio_reserve(&qp->ctrl->dev, lists_bytes(q));
	ret = ngpoll_vfio_map(&qp->ctrl->dev, p->vector_lists, lists_bytes(q), iova, &q->error);
	qp->lists_iova = ret ? 0 : iova;
	return ret;
}

void ngpoll_vfio_free_lists(struct ngpoll_queue *q)
{
	struct poller *p = to_poller(q);
	const struct qpair *qp;

	for (qp = p->qpairs; qp < p->qpairs_end; qp++)
		if (qp->lists_iova)
			ngpoll_vfio_unmap(&qp->ctrl->dev, qp->lists_iova, lists_bytes(q));
	if (p->vector_lists)
		munmap(p->vector_lists, lists_bytes(q));
}

static bool meet_at_pages(const struct iovec *vector, unsigned int count)
{
	for (; count > 1; count--, vector++)
		if ((((uintptr_t)vector->iov_base + vector->iov_len) |
		     (uintptr_t)vector[1].iov_base) % HW_PAGE_SIZE)
			return false;
	return true;
}

/* Fill in the data pointer of a request with vectors, which will have the command ID @id. */
int ngpoll_vfio_describe(struct ngpoll_queue *q, const struct request *request, size_t id,
			 struct hw_sqe *sqe)
{
	bool prps = meet_at_pages(request->vectors, request->nr_vectors);
	struct qpair *qp = request->target->channel;
	uint64_t *list, *next, list_iova;
	unsigned int i;
	int ret;

	if (!prps && !qp->ctrl->has_sgl)
		return ngpoll_fail(&q->error, EINVAL,
				   "%s has no SGLs, so under the vfio engine its vectors must meet at multiples of 4 KiB. Align them, or use the batch engine.",
				   qp->ctrl->address);
	ret = qp->lists_iova ? 0 : map_lists(q, qp);
	if (ret)
		return ret;
	list = (uint64_t *)(to_poller(q)->vector_lists + id * HW_PAGE_SIZE);
	list_iova = qp->lists_iova + id * HW_PAGE_SIZE;

	for (i = 0, next = list; i < request->nr_vectors; i++) {
		size_t len = request->vectors[i].iov_len;
		uint64_t page = ngpoll_vfio_address(q, qp, request->vectors[i].iov_base, len);
		uint64_t end = page + len;

		if (!prps) {
			*next++ = htole64(page);
			*next++ = htole64(len);
			continue;
		}
		if (!i) {
			sqe->prp1 = page;
			page = (page | (HW_PAGE_SIZE - 1)) + 1;
		}
		for (; page < end; page += HW_PAGE_SIZE)
			*next++ = htole64(page);
	}
	if (prps) {
		sqe->prp2 = next - list > 1 ? list_iova : next > list ? le64toh(*list) : 0;
		return 0;
	}
	sqe->head |= USES_SGL;
	sqe->prp1 = list_iova;
	sqe->prp2 = (next - list) * sizeof(*list) | LAST_SEGMENT;
	return 0;
}
