/* SPDX-License-Identifier: GPL-2.0 */
/* Fault injection, in a module built with INJECT=1. In any other build it compiles away. */
#ifndef NGPOLL_INJECT_H
#define NGPOLL_INJECT_H

#include <linux/blk-mq.h>
#include <linux/dma-mapping.h>
#include <linux/idr.h>
#include <linux/nvme.h>
#include <linux/pci.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>

#ifdef NGPOLL_INJECT

/* A completion that a queue will see later, or again. */
struct ngpoll_replay {
	struct nvme_completion cqe;
	unsigned long due;
	bool pending;
};

bool ngpoll_inject_failure(void);
bool ngpoll_inject_armed(void);
u16 ngpoll_inject_id(u16 qid, struct nvme_completion *cqe);
bool ngpoll_inject_hides(u16 qid, struct ngpoll_replay *replay, const struct nvme_completion *cqe);
const struct nvme_completion *ngpoll_inject_replay(struct ngpoll_replay *replay);
void ngpoll_inject_rewound(struct ngpoll_replay *replay);
void ngpoll_inject_configured(u32 cc);
u32 ngpoll_inject_status(u32 csts);
u32 ngpoll_inject_presence(u32 csts);
u32 ngpoll_inject_capabilities(u32 cap);
u32 ngpoll_inject_event(u32 event);
int ngpoll_inject_refusal(const struct nvme_command *sqe);
int ngpoll_inject_reply(const struct nvme_command *sqe, int status, u64 *result, u8 *data, u32 len);

/* Wrapping the calls themselves means that no new use of one can be missed. */
#define ngpoll_or_fail(call, failure)	(ngpoll_inject_failure() ? (typeof(call))(failure) : (call))

#undef alloc_hooks
#define alloc_hooks(call)		ngpoll_or_fail(call, NULL)
#define dma_alloc_attrs(...)		ngpoll_or_fail(dma_alloc_attrs(__VA_ARGS__), NULL)
#define dma_alloc_coherent(...)		ngpoll_or_fail(dma_alloc_coherent(__VA_ARGS__), NULL)
#define dma_map_page_attrs(...) \
	ngpoll_or_fail(dma_map_page_attrs(__VA_ARGS__), DMA_MAPPING_ERROR)
#define dma_map_single_attrs(...) \
	ngpoll_or_fail(dma_map_single_attrs(__VA_ARGS__), DMA_MAPPING_ERROR)
#define dma_map_sg_attrs(...)		ngpoll_or_fail(dma_map_sg_attrs(__VA_ARGS__), 0)
#define dma_map_sgtable(...)		ngpoll_or_fail(dma_map_sgtable(__VA_ARGS__), -ENOMEM)
#define ida_alloc_max(...)		ngpoll_or_fail(ida_alloc_max(__VA_ARGS__), -ENOMEM)
#define ida_alloc_min(...)		ngpoll_or_fail(ida_alloc_min(__VA_ARGS__), -ENOMEM)
#define pci_request_irq(...)		ngpoll_or_fail(pci_request_irq(__VA_ARGS__), -ENOMEM)
#define pci_alloc_irq_vectors_affinity(...) \
	ngpoll_or_fail(pci_alloc_irq_vectors_affinity(__VA_ARGS__), -ENOMEM)
#define sg_alloc_table_from_pages(...) \
	ngpoll_or_fail(sg_alloc_table_from_pages(__VA_ARGS__), -ENOMEM)
/* The test for errors that Linux 6.12.16 to 6.12.19 make: only a negative one counts. */
#define blk_mq_add_to_batch(rq, batch, error, complete) \
	blk_mq_add_to_batch(rq, batch, (int)(error) < 0, complete)

#else

struct ngpoll_replay {};

static inline bool ngpoll_inject_armed(void)
{
	return false;
}

static inline u16 ngpoll_inject_id(u16 qid, struct nvme_completion *cqe)
{
	return READ_ONCE(cqe->command_id);
}

static inline bool ngpoll_inject_hides(u16 qid, struct ngpoll_replay *replay,
				       const struct nvme_completion *cqe)
{
	return false;
}

static inline const struct nvme_completion *ngpoll_inject_replay(struct ngpoll_replay *replay)
{
	return NULL;
}

static inline void ngpoll_inject_rewound(struct ngpoll_replay *replay) {}
static inline void ngpoll_inject_configured(u32 cc) {}

static inline u32 ngpoll_inject_status(u32 csts)
{
	return csts;
}

static inline u32 ngpoll_inject_presence(u32 csts)
{
	return csts;
}

static inline u32 ngpoll_inject_capabilities(u32 cap)
{
	return cap;
}

static inline u32 ngpoll_inject_event(u32 event)
{
	return event;
}

static inline int ngpoll_inject_refusal(const struct nvme_command *sqe)
{
	return 0;
}

static inline int ngpoll_inject_reply(const struct nvme_command *sqe, int status, u64 *result,
				      u8 *data, u32 len)
{
	return status;
}

#endif
#endif
