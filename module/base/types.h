/* SPDX-License-Identifier: GPL-2.0 */
/* The structures that all layers share: controllers, namespaces and open files. */
#ifndef NGPOLL_BASE_TYPES_H
#define NGPOLL_BASE_TYPES_H

#include <linux/blk-mq.h>
#include <linux/cdev.h>
#include <linux/device.h>
#include <linux/mutex.h>
#include <linux/nvme.h>
#include <linux/pci.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/uuid.h>
#include <linux/workqueue.h>

#include "base/inject.h"
#include "base/params.h"
#include "base/quirk_table.h"
#include "base/request.h"
#include "base/workqueues.h"

struct ngpoll_claim;
struct ngpoll_ctrl;
struct ngpoll_disk;
struct ngpoll_host_memory;
struct ngpoll_lasting;
struct ngpoll_line;
struct ngpoll_queue;

/* For code that I/O may be waiting for: reclaim from there could wait for that same I/O. */
DEFINE_LOCK_GUARD_0(ngpoll_noio, _T->flags = memalloc_noio_save(), memalloc_noio_restore(_T->flags),
		    unsigned int flags)

/* The controller's limits on discards and Write Zeroes, as reported. 0 is no limit. */
struct ngpoll_dataless_limits {
	u32 discard_blocks;
	u8 discard_ranges;
	u8 zeroes_order;	/* log2 of the limit in controller pages */
};

/* Sizes are in logical blocks. Zeroed before it is filled, so that memcmp() can compare two. */
struct ngpoll_ns_limits {
	u32 atomic_write;
	u32 promised_atomic, atomic_boundary;	/* for RWF_ATOMIC; 0 unless the namespace says */
	u32 preferred_write, optimal_write, preferred_discard, boundary;
	struct ngpoll_dataless_limits dataless;
	bool read_only, caches_writes;
	bool discards, writes_zeroes, zeroes_may_deallocate;

	u8 pi_type;		/* also 0 for a PI format that the block layer cannot generate */
	bool pi_first;		/* the PI is at the start of the metadata, not the end */

	u64 zone_size;		/* 0 for zones that the block layer cannot use */
	u32 open_zones, active_zones;	/* 0 is no limit */
	u8 append_order;	/* log2 of the limit in controller pages; 0 is no limit */
};

enum ngpoll_ctrl_state {
	NGPOLL_CTRL_NEW,	/* probe is bringing it up */
	NGPOLL_CTRL_LIVE,
	NGPOLL_CTRL_RESETTING,	/* the only state that can return to live */
	NGPOLL_CTRL_DELETING,	/* takes admin commands only, to delete its queues */
	NGPOLL_CTRL_DEAD,	/* cannot reach memory, and every command has ended */
};

/* The queues that take the commands submitted on one CPU. */
struct ngpoll_route {
	struct ngpoll_queue *irq;
	struct ngpoll_queue *polled;	/* the interrupt queue, if there is no polled one */
};

struct ngpoll_events {
	struct ngpoll_request req;
	struct work_struct work;
	bool posted;		/* from submission until @work is done; under the state lock */
	unsigned long give_up;	/* when to stop reposting a failing request; 0 if none fails */
	bool wanted;		/* from when the node exists until the drive refuses for good */
};

#define NGPOLL_MAX_ABORTS	4

struct ngpoll_watchdog {
	struct delayed_work work;
	unsigned long last_round;
	bool was_slow;
	bool fw_paused;		/* CSTS.PP is set for new firmware, so commands do not age */
	u32 fw_paused_ms;		/* how long that pause has lasted */
	struct ngpoll_abort {
		struct ngpoll_request req;
		bool busy;
	} aborts[NGPOLL_MAX_ABORTS];
};

/* Why the driver must stay off the device. */
enum ngpoll_suspended_for {
	NGPOLL_SUSPENDED_FOR_SLEEP = BIT(0),
	NGPOLL_SUSPENDED_FOR_FUNCTION_RESET = BIT(1),
	NGPOLL_SUSPENDED_FOR_LINK = BIT(2),
};

/* Under the state lock. */
struct ngpoll_recovery {
	struct work_struct bring_up, finish;
	unsigned long halts;
	unsigned long faults;		/* the halts that a fault caused */
	unsigned long recovered;	/* the value of @halts when I/O last resumed */
	unsigned int strikes;		/* faults since I/O last resumed */
	unsigned int suspended;		/* NGPOLL_SUSPENDED_FOR_* */
	unsigned int activations;	/* firmware activations under way */
	unsigned long link_lost;
	bool unreachable;		/* the last wait for the registers timed out */
};

/* Under the scan lock, except @requests and @paused_nsid. */
struct ngpoll_scan {
	struct delayed_work work;
	void (*done)(struct ngpoll_ctrl *ctrl);	/* tells the layer that owns the nodes */
	atomic_long_t requests;
	unsigned long served;		/* @requests when the last scan began */
	unsigned long give_up, delay;	/* when retries stop, and their interval; in jiffies */
	unsigned long halts;		/* recovery.halts when the last scan began */
	u32 paused_nsid;		/* for an admin command; under the effects lock */
	bool running;
};

/* Preallocated for the driver's admin commands, so that low memory cannot fail a reset or scan. */
struct ngpoll_own_memory {
	struct mutex lock;		/* covers @page for the length of a command */
	void *page;			/* DMA buffer for the data of all these commands */
	dma_addr_t page_addr;
	struct {
		struct nvme_id_ctrl id;				/* under the hardware queue lock */
		__le32 nsids[NVME_IDENTIFY_DATA_SIZE / sizeof(__le32)];	/* under the scan lock */
		u8 identify[NVME_IDENTIFY_DATA_SIZE];		/* under the scan lock */
		__le32 log[NVME_MAX_CHANGED_NAMESPACES];	/* only the event work uses it */
	} *buffers;
};

struct ngpoll_sensors {
	struct mutex lock;		/* one reader at a time; taken before the effects lock */
	struct device *hwmon;
	unsigned long present;		/* a bit for each hwmon channel */
};

/* What a controller's block devices share. */
struct ngpoll_disks {
	struct blk_mq_tag_set tags;	/* .ops is NULL until the first disk is added */
	struct ngpoll_scatter *reserve;
	unsigned long reserve_taken;
};

struct ngpoll_publisher {
	struct delayed_work work;
	struct list_head namespaces;	/* private to @work, with a reference on each */
	unsigned long followed;		/* the scan.served that the nodes reflect */
	unsigned long give_up;		/* when to stop retrying a node that cannot be added */
	bool stopped;
};

/*
 * A controller and its queue structures outlive the PCI binding for as long as a file is open.
 * Removal frees only the resources that need the device.
 *
 * Lock order: effects_lock, scan_lock, hw_queue_lock, state_lock, and then a queue's lock.
 */
struct ngpoll_ctrl {
	struct ngpoll_route *routes;	/* indexed by CPU */
	u32 max_transfer;
	bool sgl;
	u8 limit_changes;		/* times new firmware changed @max_transfer or @sgl */

	struct pci_dev *pdev;
	void __iomem *bar;
	unsigned long quirks;
	u64 cap;
	u32 cc;
	u32 version;
	struct nvme_id_ctrl *id;
	struct nvme_effects_log *effects;
	struct ngpoll_own_memory own;
	atomic_t open_files;		/* on its character nodes and its disks */

	struct mutex state_lock;	/* also covers the registers; never held across a command */
	enum ngpoll_ctrl_state state;
	wait_queue_head_t changed;
	struct ngpoll_recovery recovery;

	struct mutex hw_queue_lock;	/* creating and deleting queues on a running controller */
	struct ngpoll_queue *admin;
	struct ngpoll_queue **io_queues;
	unsigned int nr_io_queues;	/* grows during probe, while the watchdog reads it */
	unsigned int max_io_queues;	/* what the drive has room for; 0 if it has not told */
	unsigned int nr_poll_queues;	/* shared ones only, without the dedicated queues */
	unsigned int nr_dedicated_queues;
	unsigned int max_leases;	/* for root, and for all other users together */
	DECLARE_BITMAP(features_set, 256);	/* features that were once set successfully */
	void *shadow;
	dma_addr_t shadow_addr;
	struct ngpoll_host_memory *host_memory;
	struct ngpoll_watchdog watchdog;
	struct ngpoll_events events;
	void *counter_directories;
	struct ngpoll_sensors sensors;
	u32 max_exit_latency_us;	/* of the power states that the drive may enter by itself */

	struct mutex effects_lock;	/* one user's admin command with effects at a time */
	struct mutex scan_lock;		/* the namespace list, and pausing or leasing queues */
	struct list_head namespaces;
	struct ida ns_instances;
	struct ngpoll_dataless_limits dataless;
	bool dataless_asked;
	char dataless_firmware[sizeof_field(struct nvme_id_ctrl, fr)];	/* the one that was asked */
	struct ngpoll_scan scan;
	struct ngpoll_publisher publisher;
	struct ngpoll_disks disks;

	struct mutex premap_lock;
	struct list_head premapped;

	int instance;
	struct cdev cdev;
	struct device dev;
};

static inline bool ngpoll_ctrl_is_ending(const struct ngpoll_ctrl *ctrl)
{
	return READ_ONCE(ctrl->state) >= NGPOLL_CTRL_DELETING;
}

#define NGPOLL_MAX_TRANSFER	SZ_8M
#define NGPOLL_MAX_RETRIES	5

/* Is @status a transient NVMe error, which a retry may get past? */
static inline bool ngpoll_can_retry(int status)
{
	return status > 0 && !(status & NVME_STATUS_DNR);
}

static inline int ngpoll_errno(int status)
{
	return status > 0 ? -EIO : status;
}

/* As ngpoll_errno(), but a transient NVMe error becomes -EAGAIN. */
static inline int ngpoll_errno_or_again(int status)
{
	return ngpoll_can_retry(status) ? -EAGAIN : ngpoll_errno(status);
}

/* Does @nsid cover namespace @its? @nsid is a namespace ID, NVME_NSID_ALL, or 0 for none. */
static inline bool ngpoll_nsid_covers(u32 nsid, u32 its)
{
	return nsid == its || nsid == NVME_NSID_ALL;
}

#define NGPOLL_FORMAT_BLOCKS	BIT(0)	/* a block command set, with a usable LBA format */
#define NGPOLL_FORMAT_SEPARATE	BIT(1)	/* the metadata has a buffer of its own */
#define NGPOLL_FORMAT_EXTENDED	BIT(2)	/* the metadata travels in the data buffer */
#define NGPOLL_FORMAT_REMOVED	BIT(3)	/* removed, or not identified in time */
#define NGPOLL_FORMAT_PAUSED	BIT(4)	/* commands wait, unless REMOVED is set too */

/*
 * Everything about a namespace that a command's checks depend on. The format fits in one word, so
 * it can be read without a lock, and comparing two words detects any change.
 */
union ngpoll_format {
	struct {
		u8 flags;
		u8 lba_shift;
		u8 csi;
		u8 pi_size;	/* 0 without protection information */
		u16 metadata_size;
		u8 limit_changes;	/* a copy of ctrl->limit_changes */
		bool read_only;		/* the namespace's disk has been set read-only */
	};
	u64 word;
};

#define NGPOLL_FORMAT_WORD(...)	(((union ngpoll_format) { { __VA_ARGS__ } }).word)
/* The bits of the format word that the driver sets itself, and that a scan preserves. */
#define NGPOLL_FORMAT_HOST	NGPOLL_FORMAT_WORD(.flags = NGPOLL_FORMAT_PAUSED, .read_only = true)

static inline bool ngpoll_csi_has_blocks(u8 csi)
{
	return csi == NVME_CSI_NVM || csi == NVME_CSI_ZNS;
}

struct ngpoll_ns_ids {
	u8 eui[8];
	u8 nguid[16];
	uuid_t uuid;
};

struct ngpoll_ns_info {
	union ngpoll_format format;
	struct ngpoll_ns_ids ids;
	u64 blocks;
	struct ngpoll_ns_limits limits;
};

/* What a file allows without CAP_SYS_ADMIN. An opcode needs one of these bits, or is refused. */
#define NGPOLL_ACCESS_READ	BIT(0)
#define NGPOLL_ACCESS_WRITE	BIT(1)

enum ngpoll_erasure {
	NGPOLL_NOT_ERASED,
	NGPOLL_MAYBE_ERASED,
	NGPOLL_ERASED,
};

struct ngpoll_ns {
	struct ngpoll_ctrl *ctrl;
	union ngpoll_format format;	/* changed with set_mask_bits() */
	u32 nsid;
	struct block_device *bdev;	/* its disk, once added, with a reference; for statistics */
	u8 access[256];			/* by opcode */
	DECLARE_BITMAP(keeps_data, 256);	/* opcodes allowed on a read-only disk */

	struct ngpoll_ns_ids ids;	/* if these change, it is another namespace */
	bool ids_duplicate;		/* another drive reports the same @ids */
	u64 blocks;
	struct ngpoll_ns_limits limits;	/* under the scan lock */
	enum ngpoll_erasure erasure;	/* since ngpoll_disk_copy_scan(); under the scan lock */
	bool in_doubt;			/* may have changed since Identify; under the scan lock */
	unsigned long give_up;		/* when I/O stops waiting for @in_doubt to clear */
	struct list_head node;

	/* Only dev/publish.c's work item uses these. */
	struct ngpoll_disk *disk;	/* NULL unless its command set has blocks */
	struct list_head published;
	bool listed;			/* the last scan found it */
	int instance;
	struct cdev cdev;
	struct device dev;
};

static inline bool ngpoll_ns_is_paused(const struct ngpoll_ns *ns)
{
	return (READ_ONCE(ns->format.flags) & (NGPOLL_FORMAT_PAUSED | NGPOLL_FORMAT_REMOVED)) ==
	       NGPOLL_FORMAT_PAUSED;
}

struct ngpoll_file {
	struct ngpoll_ctrl *ctrl;
	struct ngpoll_ns *ns;		/* NULL on the controller's node */
	const struct cred *admin_cred;	/* an opener's with CAP_SYS_ADMIN; never with @partition */
	struct ngpoll_route leased;	/* NULL where a shared queue serves */
	struct ngpoll_lasting *lasting;
	u32 lasting_epoch;
	u8 access;
	bool is_disk;			/* no real file: the sender is the block layer */
	bool read_only;			/* an ioctl on a read-only partition */
	bool has_cached;		/* it has added to a queue's mapping cache */
	struct ngpoll_line *lines;	/* a disk's backlog lines, one for each I/O queue */
	atomic_long_t charged;		/* bytes charged to the budget; see cmd/budget.h */
	struct ngpoll_claim *claim;
	struct block_device *partition;	/* which all commands must stay inside, or NULL */
};

#define NGPOLL_FILE_NAME_SIZE	(sizeof("[ngpoll:]") + DISK_NAME_LEN)

/* For a file without a node, so that /proc shows which drive its process uses. */
static inline const char *ngpoll_file_name(const struct ngpoll_ns *ns, char *name)
{
	snprintf(name, NGPOLL_FILE_NAME_SIZE, "[ngpoll:%s]", dev_name(&ns->dev));
	return name;
}

/* Any CPU's queue is correct, so it does not matter if the task moves to another meanwhile. */
static inline struct ngpoll_queue *ngpoll_polled_queue(const struct ngpoll_file *file)
{
	/* Pairs with the release that grants a lease. */
	return smp_load_acquire(&file->leased.polled) ?:
	       file->ctrl->routes[raw_smp_processor_id()].polled;
}

static inline struct ngpoll_queue *ngpoll_irq_queue(const struct ngpoll_file *file)
{
	/* Pairs with the release that grants a lease. */
	return smp_load_acquire(&file->leased.irq) ?:
	       file->ctrl->routes[raw_smp_processor_id()].irq;
}

#define ngpoll_for_each_io_queue(ctrl, i, q)						\
	for ((i) = 0;	/* Pairs with the release store that publishes a new queue. */	\
	     (i) < smp_load_acquire(&(ctrl)->nr_io_queues) &&				\
	     ((q) = (ctrl)->io_queues[i]); (i)++)

#endif
