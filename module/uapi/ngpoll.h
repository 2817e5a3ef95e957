/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * ngpoll's own calls: dedicated queues, premapped buffers, the batch ring and partitions.
 * Every field is in the host's byte order, and the layout is the same for 32-bit
 * and 64-bit programs. The reserved fields of a call, and unknown flags, must be 0.
 */
#ifndef _UAPI_NGPOLL_H
#define _UAPI_NGPOLL_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define NGPOLL_RING_VERSION		1
#define NGPOLL_RING_MAX_ENTRIES		32768
#define NGPOLL_RING_MAX_BUFFERS		255
#define NGPOLL_RING_MAX_BUFFER_BYTES	(1U << 30)
#define NGPOLL_RING_MAX_VECTORS		131072
#define NGPOLL_ENTRY_MAX_VECTORS	256	/* for its data and its metadata together */

/* The leased queue raises interrupts. Without this it is polled. */
#define NGPOLL_LEASE_INTERRUPTS		(1U << 0)

#define NGPOLL_FEATURE_METADATA		(1U << 0)
#define NGPOLL_FEATURE_URING_KICK	(1U << 1)
#define NGPOLL_FEATURE_SLEEP		(1U << 2)	/* a kick or poll(2) can sleep */
#define NGPOLL_FEATURE_PEEK		(1U << 3)	/* the indices have a peek word */

struct ngpoll_ring_setup {
	__u32 version;		/* in: NGPOLL_RING_VERSION */
	__u32 flags;		/* in: NGPOLL_LEASE_* */
	__u32 entries;		/* in; out: rounded up to a power of two */
	__u32 features;		/* out: NGPOLL_FEATURE_* */
	__u32 sq_offset;	/* out: of the struct ngpoll_ring_entry array */
	__u32 cq_offset;	/* out: of the struct ngpoll_ring_completion array */
	__u32 map_bytes;	/* out: map this much from offset 0, MAP_SHARED */
	__u32 queue_id;		/* out: of the hardware queue */
	__u32 vectors;		/* in: 0 for none; out: rounded up to a power of two */
	__u32 vector_offset;	/* out: of the struct ngpoll_ring_vector array */
	__u32 peek_bytes;	/* out: to map from NGPOLL_PEEK_OFFSET; 0 if that is not offered */
	__u32 reserved[5];
};

/*
 * The drive's own completion queue, which can be mapped for reading only. A kick would find
 * nothing new unless the peek word has NGPOLL_PEEK_KICK, or the queue's entry at the word's head
 * has the word's phase. A polled ring without this mapping must always be kicked.
 */
#define NGPOLL_PEEK_OFFSET		(1U << 30)
#define NGPOLL_PEEK_HEAD		0xffffU
#define NGPOLL_PEEK_PHASE		(1U << 16)	/* as in an entry's last dword */
#define NGPOLL_PEEK_KICK		(1U << 31)

/*
 * The start of the mapping. Indices count up without end, and entry i is at
 * i % entries. Store one with release order, and load the driver's with acquire.
 */
struct ngpoll_ring_indices {
	/* The process writes these. */
	__u32 sq_tail;
	__u32 cq_head;
	__u32 reserved1[30];
	/* The driver writes these, and never reads them. */
	__u32 sq_head;
	__u32 cq_tail;
	__u32 peek;
	__u32 reserved2[29];
};

/*
 * The entry's offsets are indices of vectors, and its lengths count vectors. Its buffer is
 * ignored, and its metadata_buffer says only whether there is metadata. The kick that takes the
 * entry copies the vectors.
 */
#define NGPOLL_ENTRY_VECTORED		(1U << 2)

struct ngpoll_ring_vector {
	__u32 offset;		/* a multiple of 4 */
	__u8 buffer;
	__u8 unused[3];
	__u32 len;		/* a multiple of 4, and not 0 */
};

/* An NVMe command, with places in registered buffers where its ID and its pointers would be. */
struct ngpoll_ring_entry {
	__u8 opcode;
	__u8 flags;		/* NGPOLL_ENTRY_* */
	__u8 buffer;		/* a handle, or 0 for no data */
	__u8 metadata_buffer;	/* a handle, or 0 for no metadata */
	__u32 nsid;
	__u32 cdw2;
	__u32 cdw3;
	__u32 metadata_offset;	/* a multiple of 4 */
	__u32 metadata_len;
	__u64 user_data;
	__u32 offset;		/* a multiple of 4 */
	__u32 len;
	__u32 cdw10;
	__u32 cdw11;
	__u32 cdw12;
	__u32 cdw13;
	__u32 cdw14;
	__u32 cdw15;
};

/* Every entry that a kick takes gets exactly one. */
struct ngpoll_ring_completion {
	__u64 user_data;
	__u64 result;		/* the drive's dwords 0 and 1 */
	__s32 status;		/* 0, a positive NVMe status or a negative errno */
	__u32 reserved;
};

struct ngpoll_ring_buffer {
	__u64 addr;		/* a multiple of the page size */
	__u64 len;
	__u8 handle;		/* 0 for the lowest that is free */
	__u8 reserved[15];
};

struct ngpoll_ring_share {
	__s32 ring;		/* the descriptor of a ring that has the buffer, on any drive */
	__u8 handle;		/* there, and then here too */
	__u8 reserved[11];
};

/* Write without a claim. */
#define NGPOLL_PARTITION_SHARED		(1U << 0)

struct ngpoll_partition_open {
	__u64 key;		/* partitions' claims with one key, unless it is 0, coexist */
	__u32 flags;		/* NGPOLL_PARTITION_* */
	__u32 reserved[5];
};

/* In the cmd area of an io_uring entry of either size. */
struct ngpoll_uring_kick {
	__u32 min_complete;
	__u32 reserved[3];
};

/* On /dev/ngXnY. */

/* The argument is NGPOLL_LEASE_* flags. Returns the hardware queue's ID. */
#define NGPOLL_IOCTL_LEASE		_IO('N', 0xd0)
/* Returns the descriptor of a new ring, which has a lease of its own. */
#define NGPOLL_IOCTL_RING_SETUP		_IOWR('N', 0xd1, struct ngpoll_ring_setup)
/*
 * For a file that is open for writing; the argument is 0. Fails with EBUSY if the namespace
 * is mounted, held or claimed through any of ngpoll's controllers, and keeps it from being
 * so until the file is closed.
 */
#define NGPOLL_IOCTL_CLAIM		_IO('N', 0xd6)
/* The same with a key, which is not 0. Claims with one key do not keep each other out. */
#define NGPOLL_IOCTL_CLAIM_KEYED	_IO('N', 0xd7)

/* On a partition of /dev/nvmeXnY. */

/*
 * Returns a descriptor that takes NGPOLL_IOCTL_RING_SETUP, NVME_IOCTL_ID and Identify. Its rings
 * see the partition alone. If the node is open for writing, the descriptor claims the partition.
 */
#define NGPOLL_IOCTL_OPEN_PARTITION	_IOW('N', 0xd9, struct ngpoll_partition_open)

/* On a ring. */

/* Returns a handle, from 1 up. */
#define NGPOLL_IOCTL_REGISTER		_IOW('N', 0xd2, struct ngpoll_ring_buffer)
/* Use another ring's buffer, without pinning or charging it again. Returns the handle. */
#define NGPOLL_IOCTL_SHARE		_IOW('N', 0xd8, struct ngpoll_ring_share)
/* The argument is a handle. */
#define NGPOLL_IOCTL_UNREGISTER		_IO('N', 0xd3)
/*
 * Send the new entries and reap. The argument is how many unread completions to
 * wait for, if that many commands are left. Returns how many are unread.
 */
#define NGPOLL_IOCTL_KICK		_IO('N', 0xd4)
/* The same, as the cmd_op of an IORING_OP_URING_CMD. */
#define NGPOLL_URING_CMD_KICK		_IOW('N', 0xd5, struct ngpoll_uring_kick)

#endif
