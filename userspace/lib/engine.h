/* SPDX-License-Identifier: GPL-2.0 */
/* What the library's core and its engines share. */
#ifndef NGPOLL_ENGINE_H
#define NGPOLL_ENGINE_H

#include "error.h"
#include "locate.h"
#include "pool.h"
#include "private.h"

#define MAX_BLOCKS_PER_COMMAND	65536
#define CDW12_FUA		(1U << 30)

/* Opcodes that libnvme lacks. */
#define KV_STORE		0x01
#define KV_RETRIEVE		0x02
#define KV_LIST			0x06
#define KV_DELETE		0x10
#define KV_EXIST		0x14
#define FIRST_VENDOR_IO		0x80
#define FIRST_VENDOR_ADMIN	0xc0

struct vfio_ctrl;

struct ngpoll_ns {
	struct ngpoll_info info;
	struct ngpoll_format format;
	const struct engine *engine;
	unsigned int flags;
	unsigned int key;
	int fd;
	bool confined;		/* @fd is the driver's file for a partition, and holds the claim */
	int *claim_fds;		/* they keep mounts and other writers off while we write */
	unsigned int nr_claim_fds;
	bool has_one_controller;	/* the block engines cannot tell */
	struct vfio_ctrl *vfio;

	struct ngpoll_location where;
	char model[41];
	char serial[21];
	char firmware[9];
};

/* A namespace, as one queue's hot path needs it. */
struct target {
	void *channel;		/* the engine's own */
	uint32_t max_blocks[2];	/* for a read, and for a write */
	uint32_t nsid;
	int fd;
	uint32_t stride;	/* a block's bytes in the buffer, with its metadata */
	uint8_t lba_shift;
	bool separate_metadata;
	uint16_t control;	/* the upper half of a read's or a write's dword 12 */
};

/* A checked I/O of any shape. An engine without commands gets only a read, a write or a flush. */
struct request {
	const struct target *target;
	const struct ngpoll_cmd *cmd;
	const struct iovec *vectors;	/* in place of cmd->data, unless there are none */
	unsigned int nr_vectors;
	uint64_t user_data;
};

/* The core has made sure of the room. Returns how many leading I/Os it took. */
typedef unsigned int (*prepare_fn)(struct ngpoll_queue *q, const struct ngpoll_io *ios,
				   unsigned int count);

/* An engine's queue begins with this. */
struct ngpoll_queue {
	const struct engine *engine;
	prepare_fn prepare;
	struct target *targets;
	char *buffer;
	size_t buffer_bytes;
	unsigned int nr_targets;
	unsigned int depth;
	unsigned int outstanding;	/* prepared and not yet reaped */
	unsigned int flags;
	struct pool_view view;

	int event_fd;			/* what ngpoll_queue_fd() had to make, or -1 */
	uint32_t max_io_bytes;
	size_t mapped_bytes;		/* the buffer, then the engine's DMA memory */
	struct ngpoll_ns **namespaces;
	struct ngpoll_error error;
};

struct engine {
	const char *name;
	size_t queue_size;
	bool splits_io;		/* an unpolled I/O may exceed the drive's transfer limit */
	bool likes_huge_pages;	/* it takes transparent ones, if it can get them */
	unsigned int implied_flags;

	/* Fill in the geometry. After a failure too, ngpoll_close() cleans up. */
	int (*open)(struct ngpoll_ns *ns, struct ngpoll_error *error);
	void (*close)(struct ngpoll_ns *ns);

	/* How much memory the engine needs after the buffer, or a negative errno. */
	ssize_t (*dma_bytes)(struct ngpoll_queue *q);
	/* After a failure too, destroy() cleans up. */
	int (*create)(struct ngpoll_queue *q);
	void (*destroy)(struct ngpoll_queue *q);

	/*
	 * For an engine that must be told of memory. Any thread calls these, with the pool's lock.
	 * One that fails leaves all as it was.
	 */
	int (*add_region)(struct ngpoll_queue *q, const struct region *region,
			  struct ngpoll_error *error);
	int (*remove_region)(struct ngpoll_queue *q, const struct region *region);

	/*
	 * The short paths, of which only the first is required. It takes valid reads and writes
	 * without flags in the queue's buffer. The core checks whatever they leave, for stage().
	 */
	prepare_fn prepare, prepare_in_pool;
	unsigned int (*prepare_vectored)(struct ngpoll_queue *q,
					 const struct ngpoll_vectored_io *ios, unsigned int count);
	int (*stage)(struct ngpoll_queue *q, const struct request *request);
	int (*submit)(struct ngpoll_queue *q);
	/* The core has made sure that min <= max and min <= q->outstanding. */
	int (*reap)(struct ngpoll_queue *q, struct ngpoll_completion *out, unsigned int min,
		    unsigned int max);
	/* What ngpoll_queue_fd() returns, for a queue that is not polled. */
	int (*descriptor)(struct ngpoll_queue *q);
	/* For an engine with NGPOLL_CAN_COMMANDS. Returns what a completion's status would be. */
	int (*admin)(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, uint64_t *result);
	/* For the others. The queue is idle. Returns what a completion's status would be. */
	int (*flush)(struct ngpoll_queue *q, unsigned int target);
};

extern const struct engine ngpoll_uring_cmd_engine, ngpoll_uring_engine, ngpoll_nop_engine;
extern const struct engine ngpoll_libaio_engine, ngpoll_psync_engine, ngpoll_vfio_engine;
extern const struct engine ngpoll_batch_engine;

/* An initializer for any of the structures of linux/nvme_ioctl.h. */
#define PASSTHRU_FIELDS(cmd, namespace) {						\
	.opcode = (cmd)->opcode, .nsid = namespace,					\
	.cdw2 = (cmd)->cdw2, .cdw3 = (cmd)->cdw3,					\
	.metadata = (uintptr_t)(cmd)->metadata, .metadata_len = (cmd)->metadata_bytes,	\
	.addr = (uintptr_t)(cmd)->data, .data_len = (cmd)->data_bytes,			\
	.cdw10 = (cmd)->cdw10, .cdw11 = (cmd)->cdw11, .cdw12 = (cmd)->cdw12,		\
	.cdw13 = (cmd)->cdw13, .cdw14 = (cmd)->cdw14, .cdw15 = (cmd)->cdw15,		\
	.timeout_ms = (cmd)->timeout_ms,						\
}

/* claim.c */
int ngpoll_claim(struct ngpoll_ns *ns, struct ngpoll_error *error);
void ngpoll_unclaim(struct ngpoll_ns *ns);
int ngpoll_fail_in_use(struct ngpoll_error *error, const char *node);
int ngpoll_fail_protected(struct ngpoll_error *error, const char *node);

/* open.c */
int ngpoll_open_block(struct ngpoll_ns *ns, struct ngpoll_error *error);
int ngpoll_open_generic(struct ngpoll_ns *ns, struct ngpoll_error *error);
int ngpoll_open_partition(struct ngpoll_ns *ns, struct ngpoll_error *error);

/* engines/common.c */
int ngpoll_flush_block(struct ngpoll_queue *q, unsigned int target);
int ngpoll_admin_by_ioctl(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, uint64_t *result);

/* leases.c */
int ngpoll_fail_lease(struct ngpoll_queue *q, const struct ngpoll_ns *ns, int code);

/* identify.c. @command_set is negative if only the drive can tell. */
int ngpoll_identify(struct ngpoll_ns *ns, uint8_t cns, uint8_t command_set, uint32_t nsid,
		    void *page);
int ngpoll_read_geometry(struct ngpoll_ns *ns, int command_set, struct ngpoll_error *error);

/* prepare.c. These return 0 if all is well, and otherwise say why not. */
int ngpoll_check_target(struct ngpoll_queue *q, unsigned int target);
int ngpoll_check_room(struct ngpoll_queue *q, unsigned int target);
int ngpoll_check_place(struct ngpoll_queue *q, const void *memory, size_t bytes);
int ngpoll_fail_read_only(struct ngpoll_error *error, const struct ngpoll_ns *ns);

/* wait.c. These keep q->event_fd, for an engine that has no descriptor of its own. */
int ngpoll_event_create(struct ngpoll_queue *q);
void ngpoll_event_change(int fd, bool readable);

static inline void ngpoll_event_set(const struct ngpoll_queue *q, bool readable)
{
	if (unlikely(q->event_fd >= 0))
		ngpoll_event_change(q->event_fd, readable);
}

/* memory.c */
int ngpoll_map_memory(struct ngpoll_queue *q, size_t bytes);

/* Call this before any use of q->view. */
static __always_inline void follow_pool(struct ngpoll_queue *q)
{
	if (unlikely(__atomic_load_n(&q->view.stale, __ATOMIC_RELAXED)))
		ngpoll_refresh_view(q);
}

static inline bool in_own_buffer(const struct ngpoll_queue *q, const void *memory, size_t bytes)
{
	return region_holds(&(struct region) { .start = q->buffer, .bytes = q->buffer_bytes },
			    memory, bytes);
}

static inline size_t io_bytes(const struct target *target, const struct ngpoll_io *io)
{
	return (size_t)io->blocks * target->stride;
}

/* What goes through the data pointer. The rest of io_bytes() is separate metadata. */
static inline size_t io_data_bytes(const struct target *target, const struct ngpoll_io *io)
{
	return unlikely(target->separate_metadata) ? (size_t)io->blocks << target->lba_shift :
						     io_bytes(target, io);
}

/* The most that one command on @q may move through its data pointer. */
static inline size_t max_data_bytes(const struct ngpoll_queue *q, const struct target *target)
{
	struct ngpoll_io largest = { .blocks = target->max_blocks[0] };

	return MAX(io_data_bytes(target, &largest), q->max_io_bytes);
}

/* Is this a read or a write that @target takes? The drive says whether the blocks exist. */
static __always_inline bool op_suits(const struct target *target, unsigned int op, uint32_t blocks)
{
	unsigned int is_write = NGPOLL_OP_READ - op;

	return likely(is_write <= 1 && blocks - 1 < target->max_blocks[is_write]);
}

/* Is the I/O's data in the queue's own buffer? */
static __always_inline bool place_suits(const struct ngpoll_queue *q, const struct target *target,
					const struct ngpoll_io *io)
{
	size_t offset = (uintptr_t)io->buffer - (uintptr_t)q->buffer;

	/* One test for a misaligned offset, and for one so large that the sum could wrap. */
	return likely(!(offset & ~(NGPOLL_MAX_BUFFER_BYTES - 4)) &&
		      offset + io_bytes(target, io) <= q->buffer_bytes);
}

static __always_inline bool io_suits(const struct ngpoll_queue *q, const struct target *target,
				     const struct ngpoll_io *io)
{
	return op_suits(target, io->op, io->blocks) && place_suits(q, target, io);
}

/* The target of a valid I/O, or NULL. Engines call this in the loop that builds their commands. */
static __always_inline const struct target *checked_target(const struct ngpoll_queue *q,
							   const struct ngpoll_io *io)
{
	const struct target *target;

	if (unlikely(io->ns >= q->nr_targets))
		return NULL;
	target = &q->targets[io->ns];
	return io_suits(q, target, io) ? target : NULL;
}

/* For the block engines. A block whose offset would wrap becomes one that no device has. */
static inline int64_t io_offset(const struct target *target, uint64_t lba)
{
	const uint64_t nowhere = 1ULL << 62;

	return MIN(lba, nowhere >> target->lba_shift) << target->lba_shift;
}

static inline int64_t request_offset(const struct request *request)
{
	return io_offset(request->target,
			 request->cmd->cdw10 | (uint64_t)request->cmd->cdw11 << 32);
}

static inline int request_rw_flags(const struct request *request)
{
	return request->cmd->cdw12 & CDW12_FUA ? RWF_DSYNC : 0;
}

static inline int transfer_status(int64_t result, size_t expected)
{
	if (likely(result == (int64_t)expected))
		return 0;
	return result < 0 ? result : -ENODATA;
}

#endif
