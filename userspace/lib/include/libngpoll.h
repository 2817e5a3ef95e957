/* SPDX-License-Identifier: GPL-2.0 */
/*
 * libngpoll: one batch interface to an NVMe namespace, over several engines.
 *
 * The library starts no thread, keeps no global state and prints nothing.
 * Threads may share a namespace and a pool; a queue belongs to the thread that
 * created it. Calls return a negative errno on failure, and describe the cause
 * and the remedy in a struct ngpoll_error, which may be NULL.
 */
#ifndef LIBNGPOLL_H
#define LIBNGPOLL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define NGPOLL_MAX_DEPTH	32768
#define NGPOLL_MAX_NAMESPACES	1024	/* on one queue */
#define NGPOLL_MAX_BUFFER_BYTES	(1UL << 30)
#define NGPOLL_MAX_POOL_GIB	254	/* each region counts in whole GiB, rounded up */
#define NGPOLL_MAX_VECTORS	128

struct io_uring_sqe;
struct ngpoll_ns;
struct ngpoll_pool;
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
	NGPOLL_ENGINE_BATCH,		/* ngpoll's batch ring, on a dedicated queue */
};

/* Returns NULL for a value past the last engine. */
const char *ngpoll_engine_name(enum ngpoll_engine engine);
/* Returns the engine, or -EINVAL. Letter case and '-' for '_' do not matter. */
int ngpoll_engine_by_name(const char *name);

/* Flags for ngpoll_open(). */
#define NGPOLL_OPEN_WRITE	(1U << 0)	/* refused if the namespace is in use */
#define NGPOLL_OPEN_BUFFERED	(1U << 1)	/* use the page cache, where there is one */
#define NGPOLL_OPEN_SHARED	(1U << 2)	/* write even so, and keep nobody else out */

/* The values of info.command_set are NVMe's. */
#define NGPOLL_SET_NVM		0
#define NGPOLL_SET_KEY_VALUE	1
#define NGPOLL_SET_ZONED	2

/* Bits of info.capabilities. An engine without NGPOLL_CAN_COMMANDS knows of none. */
#define NGPOLL_CAN_COMMANDS		(1U << 0)	/* it takes a struct ngpoll_cmd */
#define NGPOLL_CAN_DEDICATE		(1U << 1)	/* NGPOLL_QUEUE_DEDICATED */
#define NGPOLL_CAN_COMPARE		(1U << 2)
#define NGPOLL_CAN_WRITE_ZEROES		(1U << 3)
#define NGPOLL_CAN_DEALLOCATE		(1U << 4)
#define NGPOLL_CAN_VERIFY		(1U << 5)
#define NGPOLL_CAN_COPY			(1U << 6)
#define NGPOLL_HAS_WRITE_CACHE		(1U << 7)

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
	uint32_t block_size;		/* 0 in a command set without blocks */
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
	uint8_t protection_type;	/* 1 to 3, or 0 for none */
	uint8_t command_set;
	uint32_t capabilities;
	/* These are 0 unless the namespace is zoned. For the two counts, 0 is no limit. */
	uint64_t zone_blocks;
	uint32_t max_open_zones;
	uint32_t max_active_zones;
	uint32_t max_append;		/* bytes */
	uint32_t partition;		/* its number, or 0 for a whole namespace or a file */
};

/*
 * Open the namespace that @drive names: a node, a link to one, a name such as
 * nvme0, a PCI address or a serial number. A controller with several namespaces
 * needs "/NSID" after its address. NGPOLL_ENGINE_AUTO chooses vfio for a drive
 * on vfio-pci, uring for a block node or a file, and uring_cmd otherwise; a
 * named engine never falls back. On a partition, blocks count from its start.
 */
int ngpoll_open(const char *drive, enum ngpoll_engine engine, unsigned int flags,
		struct ngpoll_ns **ns, struct ngpoll_error *error);
/*
 * The same, for a program that writes from several processes. Opens with one @key, unless
 * it is 0, do not keep each other out. That needs the batch or the uring_cmd engine, and
 * ngpoll on each controller of the namespace. Choose the key at random.
 */
int ngpoll_open_keyed(const char *drive, enum ngpoll_engine engine, unsigned int flags,
		      unsigned int key, struct ngpoll_ns **ns, struct ngpoll_error *error);
/* Its queues must have been destroyed. */
void ngpoll_close(struct ngpoll_ns *ns);
#ifdef __cplusplus
/* A function of the structure's name would hide the type. */
const struct ngpoll_info *ngpoll_info_of(const struct ngpoll_ns *ns) __asm__("ngpoll_info");
#define ngpoll_info(ns)	ngpoll_info_of(ns)
#else
const struct ngpoll_info *ngpoll_info(const struct ngpoll_ns *ns);
#endif

/* Flags for a queue. An engine ignores those that it has no use for. */
#define NGPOLL_QUEUE_POLLED		(1U << 0)	/* refused if info.no_polling is set */
#define NGPOLL_QUEUE_REGISTER_BUFFER	(1U << 1)
#define NGPOLL_QUEUE_REGISTER_FILES	(1U << 2)
#define NGPOLL_QUEUE_REGISTER_RING	(1U << 3)
#define NGPOLL_QUEUE_SQPOLL		(1U << 4)
#define NGPOLL_QUEUE_DEFER_TASKRUN	(1U << 5)	/* not with SQPOLL */
#define NGPOLL_QUEUE_HUGE_PAGES		(1U << 6)	/* implied by the vfio engine */
/*
 * Lease a hardware queue on each namespace, polled or not as the flags say, whatever
 * info.no_polling is. Implied by batch and vfio, and refused without NGPOLL_CAN_DEDICATE.
 */
#define NGPOLL_QUEUE_DEDICATED		(1U << 7)

struct ngpoll_queue_options {
	uint32_t size;		/* sizeof(struct ngpoll_queue_options) */
	uint32_t flags;
	uint32_t depth;		/* the most I/Os that are prepared or in flight */
	uint32_t max_io_bytes;	/* without metadata */
	uint64_t buffer_bytes;	/* of ngpoll_queue_buffer(); may be 0 */
};

/* One queue serves @count namespaces, all opened with the same engine. */
int ngpoll_queue_create(struct ngpoll_ns *const *namespaces, unsigned int count,
			const struct ngpoll_queue_options *options, struct ngpoll_queue **queue,
			struct ngpoll_error *error);
/* Sends what is prepared and waits for all of it, so the buffer is safe to go. */
void ngpoll_queue_destroy(struct ngpoll_queue *queue);
/* The queue's own memory for I/O. It is page-aligned. */
void *ngpoll_queue_buffer(const struct ngpoll_queue *queue);
/* Why the queue's last failed call failed. */
const char *ngpoll_queue_error(const struct ngpoll_queue *queue);
/* How many I/Os have been prepared and not yet reaped. */
unsigned int ngpoll_queue_outstanding(const struct ngpoll_queue *queue);
/*
 * A descriptor for poll(), or for epoll without EPOLLET. It is readable whenever a reap would find
 * a completion, and now and then when it would not. The queue owns it. Ask before the first I/O.
 * Returns -EOPNOTSUPP for a polled queue.
 */
int ngpoll_queue_fd(struct ngpoll_queue *queue);

/*
 * A pool is a set of regions of the caller's memory, for I/O on any of the queues that are attached
 * to it. The batch and vfio engines need that. The others take any address, and ignore the pool.
 */
int ngpoll_pool_create(struct ngpoll_pool **pool, struct ngpoll_error *error);
/* Its queues must have been destroyed. */
void ngpoll_pool_destroy(struct ngpoll_pool *pool);
/*
 * Any thread may call these two, while the queues work. The memory must be writable, and stay
 * mapped until it is unregistered. It is pinned once, for as long as the pool has a queue.
 */
int ngpoll_register(struct ngpoll_pool *pool, void *memory, size_t bytes,
		    struct ngpoll_error *error);
/* @memory is where a region starts. Every I/O in that region must have been reaped. */
int ngpoll_unregister(struct ngpoll_pool *pool, void *memory, struct ngpoll_error *error);
/* A queue has at most one pool, until it is destroyed. */
int ngpoll_queue_attach(struct ngpoll_queue *queue, struct ngpoll_pool *pool);

enum ngpoll_op {
	NGPOLL_OP_WRITE = 1,
	NGPOLL_OP_READ = 2,
	/*
	 * Of the writes that have completed; it has no blocks or buffer. On a polled queue of the
	 * uring engine, ngpoll_prepare() waits for it.
	 */
	NGPOLL_OP_FLUSH = 3,
};

/* OR this into NGPOLL_OP_WRITE, and the write is durable when it completes. */
#define NGPOLL_FUA	(1U << 8)

struct ngpoll_io {
	uint64_t user_data;
	uint64_t lba;
	void *buffer;		/* in the queue's buffer or pool, at a multiple of 4 bytes */
	uint32_t blocks;
	uint16_t ns;		/* an index into the queue's namespaces */
	uint16_t op;
};

/*
 * The vectors hold exactly the blocks. Each starts and ends at a multiple of 4 bytes. The uring,
 * libaio and psync engines need whole blocks in each, as O_DIRECT does.
 */
struct ngpoll_vectored_io {
	uint64_t user_data;
	uint64_t lba;
	const struct iovec *vectors;	/* must stay as they are until the I/O is reaped */
	uint32_t blocks;
	uint16_t ns;
	uint16_t op;
	uint32_t count;			/* 1 to NGPOLL_MAX_VECTORS */
};

struct ngpoll_completion {
	uint64_t user_data;
	uint64_t result;	/* the drive's dwords 0 and 1, with NGPOLL_CAN_COMMANDS */
	int32_t status;		/* 0, a positive NVMe status, or a negative errno */
	uint32_t reserved;
};

/*
 * Stage I/Os without telling the drive. Stops at the first that is invalid or
 * does not fit the depth. Returns how many it took or, if that is none, a
 * negative errno: -EBUSY for a full queue.
 */
int ngpoll_prepare(struct ngpoll_queue *queue, const struct ngpoll_io *ios, unsigned int count);
/* The same for reads and writes with vectors. When vectors pile up, it may send staged I/Os. */
int ngpoll_prepare_vectored(struct ngpoll_queue *queue, const struct ngpoll_vectored_io *ios,
			    unsigned int count);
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
 * The same, but the wait also ends after @timeout_ns, unless that is negative, and when a signal
 * handler runs. It then returns what it has stored so far, or -EINTR for a signal and nothing.
 */
int ngpoll_reap_within(struct ngpoll_queue *queue, struct ngpoll_completion *completions,
		       unsigned int min, unsigned int max, int64_t timeout_ns);

/*
 * Make all completed writes durable, and drop them from the page cache. The
 * queue must have nothing prepared or in flight. Returns 0 or a negative errno.
 */
int ngpoll_flush(struct ngpoll_queue *queue);

/*
 * One I/O on a queue that has nothing prepared or in flight. These wait, and
 * return what the completion's status is, or why the I/O was refused.
 */
int ngpoll_read(struct ngpoll_queue *queue, unsigned int ns, uint64_t lba, uint32_t blocks,
		void *buffer);
int ngpoll_write(struct ngpoll_queue *queue, unsigned int ns, uint64_t lba, uint32_t blocks,
		 const void *buffer);

/*
 * For a batch queue in a program with an io_uring of its own. Fill in @sqe, of
 * either size, to send what is staged for one namespace. On an unpolled queue it
 * completes once @min of that namespace's I/Os are there to collect, or none is
 * left; only one such kick may wait at a time. On a polled queue it waits only if
 * the io_uring is polled too. Set the entry's user_data afterwards.
 */
int ngpoll_prepare_kick(struct ngpoll_queue *queue, unsigned int ns, unsigned int min,
			struct io_uring_sqe *sqe);
/* As ngpoll_reap() on a batch queue, but it takes what is there, and makes no system call. */
int ngpoll_collect(struct ngpoll_queue *queue, struct ngpoll_completion *completions,
		   unsigned int max);

/* Any NVMe command. The library and the driver fill in its ID and its pointers. */
struct ngpoll_cmd {
	uint8_t opcode;
	uint32_t nsid;		/* for an admin command; I/O goes to the namespace it is sent to */
	uint32_t cdw2, cdw3, cdw10, cdw11, cdw12, cdw13, cdw14, cdw15;
	uint32_t data_bytes;
	uint32_t metadata_bytes;
	void *data;
	void *metadata;
	/*
	 * For an admin command, and for I/O on the uring_cmd engine; 0 is the driver's own.
	 * Only CAP_SYS_ADMIN can make it shorter than that.
	 */
	uint32_t timeout_ms;
	const char *invalid;	/* what a helper found wrong; the command is then refused */
};

/*
 * Stage an I/O command. Its buffers lie where those of a struct ngpoll_io may, and
 * are no larger than max_io_bytes allows. Without NGPOLL_OPEN_WRITE, only commands
 * that are known to change nothing are taken. Returns 0 or a negative errno.
 */
int ngpoll_prepare_cmd(struct ngpoll_queue *queue, unsigned int ns, const struct ngpoll_cmd *cmd,
		       uint64_t user_data);
/* The same as ngpoll_read(), for a command. @result may be NULL. */
int ngpoll_execute(struct ngpoll_queue *queue, unsigned int ns, const struct ngpoll_cmd *cmd,
		   uint64_t *result);
/*
 * Run an admin command, whose data may be anywhere. Returns 0, a positive NVMe
 * status or a negative errno. After a format, open the namespace again.
 */
int ngpoll_admin(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, uint64_t *result,
		 struct ngpoll_error *error);

/*
 * Helpers that build commands. Counts are from 1, as a person would give them.
 * Blocks and their metadata lie in a buffer as struct ngpoll_info says.
 */
struct ngpoll_cmd ngpoll_cmd_identify(uint8_t cns, uint8_t command_set, uint32_t nsid, void *page);
struct ngpoll_cmd ngpoll_cmd_get_log(uint8_t log, uint32_t nsid, uint64_t offset, void *data,
				     uint32_t bytes);

struct ngpoll_range {
	uint64_t lba;
	uint32_t blocks;
};

#define NGPOLL_MAX_RANGES		256
#define NGPOLL_DEALLOCATE_RANGE_BYTES	16
#define NGPOLL_COPY_RANGE_BYTES		32

struct ngpoll_cmd ngpoll_nvm_flush(void);
struct ngpoll_cmd ngpoll_nvm_read(const struct ngpoll_ns *ns, uint64_t lba, uint32_t blocks,
				  void *buffer);
struct ngpoll_cmd ngpoll_nvm_write(const struct ngpoll_ns *ns, uint64_t lba, uint32_t blocks,
				   const void *buffer);
struct ngpoll_cmd ngpoll_nvm_compare(const struct ngpoll_ns *ns, uint64_t lba, uint32_t blocks,
				     const void *buffer);
struct ngpoll_cmd ngpoll_nvm_write_zeroes(const struct ngpoll_ns *ns, uint64_t lba,
					  uint32_t blocks);
struct ngpoll_cmd ngpoll_nvm_verify(uint64_t lba, uint32_t blocks);
/* These two write the ranges to @buffer as the drive reads them, in NGPOLL_*_RANGE_BYTES each. */
struct ngpoll_cmd ngpoll_nvm_deallocate(const struct ngpoll_range *ranges, unsigned int count,
					void *buffer);
struct ngpoll_cmd ngpoll_nvm_copy(const struct ngpoll_ns *ns, const struct ngpoll_range *ranges,
				  unsigned int count, uint64_t to_lba, void *buffer);

enum ngpoll_zone_action {
	NGPOLL_ZONE_CLOSE = 1,
	NGPOLL_ZONE_FINISH,
	NGPOLL_ZONE_OPEN,
	NGPOLL_ZONE_RESET,
	NGPOLL_ZONE_OFFLINE,
};

#define NGPOLL_ALL_ZONES	UINT64_MAX

/* The result is the first block that it wrote. */
struct ngpoll_cmd ngpoll_zns_append(const struct ngpoll_ns *ns, uint64_t zone_lba, uint32_t blocks,
				    const void *buffer);
struct ngpoll_cmd ngpoll_zns_manage(uint64_t zone_lba, enum ngpoll_zone_action action);
/* @buffer gets a struct nvme_zone_report, as in libnvme, of as many zones as fit. */
struct ngpoll_cmd ngpoll_zns_report(uint64_t from_lba, void *buffer, uint32_t bytes);

#define NGPOLL_MAX_KEY_BYTES	16

/* A key may be anywhere. The result of a retrieve is the value's whole size. */
struct ngpoll_cmd ngpoll_kv_store(const void *key, size_t key_bytes, const void *value,
				  uint32_t bytes);
struct ngpoll_cmd ngpoll_kv_retrieve(const void *key, size_t key_bytes, void *value,
				     uint32_t bytes);
struct ngpoll_cmd ngpoll_kv_delete(const void *key, size_t key_bytes);
struct ngpoll_cmd ngpoll_kv_exist(const void *key, size_t key_bytes);
struct ngpoll_cmd ngpoll_kv_list(const void *first_key, size_t key_bytes, void *buffer,
				 uint32_t bytes);

/* Describe a completion's status in @text, and return @text. */
const char *ngpoll_status_text(int status, char *text, size_t size);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
