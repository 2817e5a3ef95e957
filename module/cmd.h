/* SPDX-License-Identifier: GPL-2.0 */
/* What a front end hands to a queue, and what it gets back. */
#ifndef NGPOLL_CMD_H
#define NGPOLL_CMD_H

#include <linux/dma-direction.h>
#include <linux/nvme.h>

#include "ngpoll.h"

/* The controller's memory page, whatever the host's is. */
#define NGPOLL_PAGE_SHIFT	12
#define NGPOLL_PAGE_SIZE	BIT(NGPOLL_PAGE_SHIFT)

struct ngpoll_scatter;

enum ngpoll_hold {
	NGPOLL_HOLD_NOTHING,
	NGPOLL_HOLD_PAGE,	/* a pin on a page that the device only reads */
	NGPOLL_HOLD_DIRTY_PAGE,	/* a pin on a page that the device writes */
	NGPOLL_HOLD_SCATTER,
};

/*
 * The submitter's record of a command, small enough for an io_uring command's
 * private area. From submission until it ends, only the queue may write to it.
 */
struct ngpoll_request {
	u64 result;
	union {
		struct ngpoll_queue *queue;	/* while it runs */
		struct ngpoll_request *next;	/* in the list that a poll returns */
	};
	union {
		struct page *page;
		struct ngpoll_scatter *scatter;
	};
	int status;	/* 0, a positive NVMe status or a negative errno */
	u8 hold;
	bool ended;	/* for the front end's own use */
};

/* Called with the queue's lock held, in any context. The device has let go of the memory. */
typedef void (*ngpoll_end_fn)(struct ngpoll_request *req);

/* A command on its way to a slot. The queue copies it, so it may be on the stack. */
struct ngpoll_cmd {
	struct nvme_command sqe;	/* without command ID and pointers */

	u32 len;
	u32 offset;
	struct page *page;		/* physically contiguous data, or */
	struct ngpoll_scatter *scatter;	/* data that needs a descriptor list */

	struct ngpoll_ns *ns;		/* NULL for an admin command */
	union ngpoll_format format;	/* what the lengths were checked against */

	struct ngpoll_file *file;	/* NULL for the driver's own commands */
	struct ngpoll_request *req;
	ngpoll_end_fn end;
	const void *poller;		/* see ngpoll_queue_poll() */
	u32 timeout_ms;			/* 0 for the queue's default */
};

/* An opcode's two low bits give the direction of its data. */
static inline enum dma_data_direction ngpoll_direction(u8 opcode)
{
	if (!(opcode & 1))
		return DMA_FROM_DEVICE;
	return opcode & 2 ? DMA_BIDIRECTIONAL : DMA_TO_DEVICE;
}

/*
 * The passthrough structures of linux/nvme_ioctl.h differ in type but agree in
 * these fields. @src may be live user memory, so each is read exactly once.
 */
#define ngpoll_cmd_from_passthru(cmd, src) ({					\
	struct ngpoll_cmd *__cmd = (cmd);					\
	struct nvme_common_command *__sqe = &__cmd->sqe.common;			\
	typeof(src) __src = (src);						\
										\
	__sqe->opcode = READ_ONCE(__src->opcode);				\
	__sqe->flags = READ_ONCE(__src->flags);					\
	__sqe->command_id = 0;							\
	__sqe->nsid = cpu_to_le32(READ_ONCE(__src->nsid));			\
	__sqe->cdw2[0] = cpu_to_le32(READ_ONCE(__src->cdw2));			\
	__sqe->cdw2[1] = cpu_to_le32(READ_ONCE(__src->cdw3));			\
	__sqe->metadata = 0;							\
	__sqe->dptr.prp1 = 0;							\
	__sqe->dptr.prp2 = 0;							\
	__sqe->cdw10 = cpu_to_le32(READ_ONCE(__src->cdw10));			\
	__sqe->cdw11 = cpu_to_le32(READ_ONCE(__src->cdw11));			\
	__sqe->cdw12 = cpu_to_le32(READ_ONCE(__src->cdw12));			\
	__sqe->cdw13 = cpu_to_le32(READ_ONCE(__src->cdw13));			\
	__sqe->cdw14 = cpu_to_le32(READ_ONCE(__src->cdw14));			\
	__sqe->cdw15 = cpu_to_le32(READ_ONCE(__src->cdw15));			\
	__cmd->timeout_ms = READ_ONCE(__src->timeout_ms);			\
	__cmd->len = READ_ONCE(__src->data_len);				\
})

#endif
