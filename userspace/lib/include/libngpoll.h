/* SPDX-License-Identifier: GPL-2.0 */
/*
 * libngpoll: one batch interface to an NVMe namespace, over several engines.
 *
 * The library starts no thread, keeps no global state and prints nothing.
 * A namespace may be shared between threads; a queue belongs to the thread that
 * created it. Calls return a negative errno on failure, and describe the cause
 * and the remedy in a struct ngpoll_error, which may be NULL.
 */
#ifndef LIBNGPOLL_H
#define LIBNGPOLL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define NGPOLL_MAX_DEPTH	32768
#define NGPOLL_MAX_NAMESPACES	1024	/* on one queue */
#define NGPOLL_MAX_BUFFER_BYTES	(1UL << 30)

struct ngpoll_ns;
struct ngpoll_queue;

struct ngpoll_error {
	char text[1024];
};

enum ngpoll_engine {
	NGPOLL_ENGINE_AUTO,
	NGPOLL_ENGINE_URING_CMD,	/* io_uring passthrough on /dev/ngXnY */
	NGPOLL_ENGINE_URING,		/* io_uring on a block device or a file */
	NGPOLL_ENGINE_LIBAIO,
	NGPOLL_ENGINE_PSYNC,
	NGPOLL_ENGINE_VFIO,		/* a polling driver in user space */
	NGPOLL_ENGINE_NOP,		/* io_uring no-ops, without a drive */
};

/* Returns NULL for a value past the last engine. */
const char *ngpoll_engine_name(enum ngpoll_engine engine);
/* Returns the engine, or -EINVAL. Letter case and '-' for '_' do not matter. */
int ngpoll_engine_by_name(const char *name);

/* Flags for ngpoll_open(). */
#define NGPOLL_OPEN_WRITE	(1U << 0)	/* refused if the block device is in use */
#define NGPOLL_OPEN_BUFFERED	(1U << 1)	/* use the page cache, where there is one */

/* Owned by the namespace. Later versions add fields at the end. Unknown strings are empty. */
struct ngpoll_info {
	enum ngpoll_engine engine;	/* never NGPOLL_ENGINE_AUTO */
	const char *path;		/* what the engine opened */
	const char *driver;
	const char *address;		/* PCI */
	const char *model;
	const char *serial;
	const char *firmware;
	const char *block_node;
	const char *generic_node;
	uint64_t blocks;
	uint32_t block_size;
	uint32_t nsid;
	uint32_t max_transfer;		/* bytes in one command to the drive */
	int numa_node;			/* -1 if unknown */
	const char *no_polling;		/* why not, and the remedy; NULL if it can be polled */
	/*
	 * Bytes that each block takes in the buffer beyond block_size. They follow
	 * each block if the format is extended, and otherwise follow all of the I/O's
	 * blocks. Protection information in them is made by the drive.
	 */
	uint32_t metadata_size;
	bool metadata_extended;
};

/*
 * Open the namespace that @drive names: a node, a link to one, a name such as
 * nvme0, a PCI address or a serial number. A controller with several namespaces
 * needs "/NSID" after its address. NGPOLL_ENGINE_AUTO chooses vfio for a drive
 * on vfio-pci, uring for a block node or a file, and uring_cmd otherwise; a
 * named engine never falls back.
 */
int ngpoll_open(const char *drive, enum ngpoll_engine engine, unsigned int flags,
		struct ngpoll_ns **ns, struct ngpoll_error *error);
/* Its queues must have been destroyed. */
void ngpoll_close(struct ngpoll_ns *ns);
const struct ngpoll_info *ngpoll_info(const struct ngpoll_ns *ns);

/* Flags for a queue. An engine ignores those that it has no use for. */
#define NGPOLL_QUEUE_POLLED		(1U << 0)	/* refused if info.no_polling is set */
#define NGPOLL_QUEUE_REGISTER_BUFFER	(1U << 1)
#define NGPOLL_QUEUE_REGISTER_FILES	(1U << 2)
#define NGPOLL_QUEUE_REGISTER_RING	(1U << 3)
#define NGPOLL_QUEUE_SQPOLL		(1U << 4)
#define NGPOLL_QUEUE_DEFER_TASKRUN	(1U << 5)	/* not with SQPOLL */
#define NGPOLL_QUEUE_HUGE_PAGES		(1U << 6)	/* implied by the vfio engine */

struct ngpoll_queue_options {
	uint32_t size;		/* sizeof(struct ngpoll_queue_options) */
	uint32_t flags;
	uint32_t depth;		/* the most I/Os that are prepared or in flight */
	uint32_t max_io_bytes;	/* without metadata */
	uint64_t buffer_bytes;
};

/* One queue serves @count namespaces, all opened with the same engine. */
int ngpoll_queue_create(struct ngpoll_ns *const *namespaces, unsigned int count,
			const struct ngpoll_queue_options *options, struct ngpoll_queue **queue,
			struct ngpoll_error *error);
/* Sends what is prepared and waits for all of it, so the buffer is safe to go. */
void ngpoll_queue_destroy(struct ngpoll_queue *queue);
/* The page-aligned memory in which all of the queue's I/O takes place. */
void *ngpoll_queue_buffer(const struct ngpoll_queue *queue);
/* Why the queue's last failed call failed. */
const char *ngpoll_queue_error(const struct ngpoll_queue *queue);

enum ngpoll_op {
	NGPOLL_OP_WRITE = 1,
	NGPOLL_OP_READ = 2,
};

struct ngpoll_io {
	uint64_t user_data;
	uint64_t lba;
	void *buffer;		/* inside the queue's buffer, at a multiple of 4 bytes */
	uint32_t blocks;
	uint16_t ns;		/* an index into the queue's namespaces */
	uint16_t op;
};

struct ngpoll_completion {
	uint64_t user_data;
	int32_t status;		/* 0, a positive NVMe status, or a negative errno */
	uint32_t reserved;
};

/*
 * Stage I/Os without telling the drive. Stops at the first that is invalid or
 * does not fit the depth. Returns how many it took or, if that is none, a
 * negative errno: -EBUSY for a full queue.
 */
int ngpoll_prepare(struct ngpoll_queue *queue, const struct ngpoll_io *ios, unsigned int count);
/* Send the staged I/Os. Returns 0 or a negative errno. */
int ngpoll_submit(struct ngpoll_queue *queue);
/*
 * Send the staged I/Os and wait, in one system call where the engine can, until
 * @min have ended or none is left. Returns how many it stored, at most @max.
 * A block engine reports a short transfer as -ENODATA.
 */
int ngpoll_reap(struct ngpoll_queue *queue, struct ngpoll_completion *completions,
		unsigned int min, unsigned int max);

/*
 * Make all completed writes durable, and drop them from the page cache. The
 * queue must have nothing prepared or in flight. Returns 0 or a negative errno.
 */
int ngpoll_flush(struct ngpoll_queue *queue);

/* Describe a completion's status in @text, and return @text. */
const char *ngpoll_status_text(int status, char *text, size_t size);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
