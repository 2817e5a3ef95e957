/* SPDX-License-Identifier: GPL-2.0 */
/* Controllers, namespaces and open files, and the calls of their life cycle. */
#ifndef NGPOLL_H
#define NGPOLL_H

#include <linux/blk-mq.h>
#include <linux/cdev.h>
#include <linux/device.h>
#include <linux/mutex.h>
#include <linux/nvme.h>
#include <linux/pci.h>
#include <linux/sched/mm.h>
#include <linux/uuid.h>
#include <linux/workqueue.h>

#include "inject.h"
#include "layout.h"
#include "quirk_table.h"
#include "request.h"

struct ngpoll_cache;
struct ngpoll_cmd;
struct ngpoll_disk;
struct ngpoll_host_memory;
struct ngpoll_queue;

struct ngpoll_params {
	unsigned int poll_queues;
	unsigned int dedicated_queues;
	unsigned int map_cache_mb;
	unsigned int max_host_mem_size_mb;
	unsigned int io_queue_depth;
	unsigned int io_timeout;
	unsigned int admin_timeout;
	unsigned int first_instance;
	bool use_sgl;
	char *devices;
	char *quirks;		/* under the module's parameter lock */
};

extern struct ngpoll_params ngpoll_params;
/* Work on each of these may wait for work on those before it, so they are kept apart. */
extern struct workqueue_struct *ngpoll_watchdog_wq, *ngpoll_recovery_wq, *ngpoll_publish_wq;
extern struct workqueue_struct *ngpoll_admin_wq;

/* For code that I/O may be waiting for. Reclaim would wait for that I/O in its turn. */
DEFINE_LOCK_GUARD_0(ngpoll_noio, _T->flags = memalloc_noio_save(), memalloc_noio_restore(_T->flags),
		    unsigned int flags)

enum ngpoll_ctrl_state {
	NGPOLL_CTRL_NEW,	/* probe is bringing it up */
	NGPOLL_CTRL_LIVE,
	NGPOLL_CTRL_RESETTING,	/* the only state with a way back, to live */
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
	bool posted;		/* from submission until its work is done; under the state lock */
};

#define NGPOLL_MAX_ABORTS	4

struct ngpoll_watchdog {
	struct delayed_work work;
	unsigned long last_round;
	bool was_slow;
	u32 excused_ms;		/* for which the controller has been changing its firmware */
	struct ngpoll_abort {
		struct ngpoll_request req;
		bool busy;
	} aborts[NGPOLL_MAX_ABORTS];
};

/* Somebody else has the device. */
enum ngpoll_held_for {
	NGPOLL_HELD_FOR_SLEEP = BIT(0),
	NGPOLL_HELD_FOR_FUNCTION_RESET = BIT(1),
	NGPOLL_HELD_FOR_LINK = BIT(2),
};

/* Under the state lock. */
struct ngpoll_recovery {
	struct work_struct bring_up, finish;
	unsigned long halts;
	unsigned long faults;		/* the halts that nobody asked for */
	unsigned long recovered;	/* @halts when I/O last went on */
	unsigned int strikes;		/* faults since then */
	unsigned int holds;		/* NGPOLL_HELD_FOR_* */
	unsigned long link_lost;
};

/* What a controller's block devices share. */
struct ngpoll_disks {
	struct blk_mq_tag_set tags;	/* without operations until there is a disk */
	struct ngpoll_scatter *reserve;
	unsigned long reserve_taken;
};

struct ngpoll_publisher {
	struct work_struct work;
	struct list_head namespaces;	/* the work's own, with a reference on each */
	unsigned long scans;		/* under the scan lock */
	unsigned long followed;		/* how many of them the nodes show */
	bool stopped;
};

/*
 * A controller outlives its binding for as long as a file is open, and so do
 * its queue structures. Only the device's resources go at removal.
 *
 * The locks are taken in the order scan, hw_queue, state, and then a queue's.
 */
struct ngpoll_ctrl {
	struct ngpoll_route *routes;	/* indexed by CPU */
	u32 max_transfer;
	bool sgl;

	struct pci_dev *pdev;
	void __iomem *bar;
	unsigned long quirks;
	u64 cap;
	u32 cc;
	u32 version;
	struct nvme_id_ctrl *id;
	struct nvme_effects_log *effects;

	struct mutex state_lock;	/* and the registers; never held across a command */
	enum ngpoll_ctrl_state state;
	wait_queue_head_t changed;
	struct ngpoll_recovery recovery;

	struct mutex hw_queue_lock;	/* creating and deleting queues on a running controller */
	struct ngpoll_queue *admin;
	struct ngpoll_queue **io_queues;
	unsigned int nr_io_queues;	/* grows during probe, while the watchdog reads it */
	unsigned int nr_poll_queues;	/* shared ones */
	unsigned int nr_dedicated_queues;
	void *shadow;
	dma_addr_t shadow_addr;
	struct ngpoll_host_memory *host_memory;
	struct ngpoll_watchdog watchdog;
	struct ngpoll_events events;
	void *counter_directories;

	struct mutex scan_lock;		/* the namespace list, and pausing or leasing queues */
	struct list_head namespaces;
	struct ida ns_instances;
	struct ngpoll_dataless_limits dataless;
	bool scanning;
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

#define NGPOLL_MAX_RETRIES	5

/* Is it a failure of the drive's that another try may not meet? */
static inline bool ngpoll_may_pass(int status)
{
	return status > 0 && !(status & NVME_STATUS_DNR);
}

static inline int ngpoll_errno(int status)
{
	return status > 0 ? -EIO : status;
}

#define NGPOLL_FORMAT_BLOCKS	BIT(0)	/* a block command set, with a usable LBA format */
#define NGPOLL_FORMAT_SEPARATE	BIT(1)	/* the metadata has a buffer of its own */
#define NGPOLL_FORMAT_EXTENDED	BIT(2)	/* the metadata travels in the data buffer */
#define NGPOLL_FORMAT_REMOVED	BIT(3)	/* or not identified by the last scan */

/*
 * All that a length check depends on. It is one word, so that it is read
 * without a lock and serves as its own generation count.
 */
union ngpoll_format {
	struct {
		u8 flags;
		u8 lba_shift;
		u8 csi;
		u8 pi_size;	/* 0 without protection information */
		u16 metadata_size;
	};
	u64 word;
};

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
	struct ngpoll_layout layout;
};

/* What a file lets a user without CAP_SYS_ADMIN do. An opcode needs one of these, or is closed. */
#define NGPOLL_ACCESS_READ	BIT(0)
#define NGPOLL_ACCESS_WRITE	BIT(1)

struct ngpoll_ns {
	struct ngpoll_ctrl *ctrl;
	union ngpoll_format format;	/* changes only while the queues are paused */
	u32 nsid;
	u8 access[256];			/* by opcode */

	struct ngpoll_ns_ids ids;	/* a namespace with other ones is another namespace */
	bool ids_are_taken;		/* another drive has the same */
	u64 blocks;
	struct ngpoll_layout layout;	/* under the scan lock */
	struct ngpoll_disk *disk;	/* NULL unless its command set has blocks */
	struct list_head node;

	/* Only the publisher uses these. */
	struct list_head published;
	bool listed;			/* the last scan found it */
	int instance;
	struct cdev cdev;
	struct device dev;
};

struct ngpoll_file {
	struct ngpoll_ctrl *ctrl;
	struct ngpoll_ns *ns;		/* NULL on the controller's node */
	const struct cred *admin_cred;	/* the opener's, if they had CAP_SYS_ADMIN */
	struct ngpoll_route leased;	/* NULL where a shared queue serves */
	struct ngpoll_cache *cache;
	u32 cache_epoch;
	u8 access;
	bool is_disk;			/* it stands for the block layer */
	atomic_t backlogged;
	struct file *claim;		/* on the namespace's block device */
};

/* Any CPU's queue is correct, so it does not matter if the task moves to another meanwhile. */
static inline struct ngpoll_queue *ngpoll_polled_queue(const struct ngpoll_file *file)
{
	/* Pairs with the release that grants a lease. */
	return smp_load_acquire(&file->leased.polled) ?:
	       file->ctrl->routes[raw_smp_processor_id()].polled;
}

static inline struct ngpoll_queue *ngpoll_irq_queue(const struct ngpoll_file *file)
{
	/* Likewise. */
	return smp_load_acquire(&file->leased.irq) ?:
	       file->ctrl->routes[raw_smp_processor_id()].irq;
}

#define ngpoll_for_each_io_queue(ctrl, i, q)						\
	for ((i) = 0;	/* Pairs with the release store that publishes a new queue. */	\
	     (i) < smp_load_acquire(&(ctrl)->nr_io_queues) &&				\
	     ((q) = (ctrl)->io_queues[i]); (i)++)

/* admin.c */
int ngpoll_identify(struct ngpoll_ctrl *ctrl, u8 cns, u32 nsid, u8 csi, void *data);
int ngpoll_get_log(struct ngpoll_ctrl *ctrl, u8 page, u32 nsid, u8 csi, void *data, u32 len);
void ngpoll_enable_features(struct ngpoll_ctrl *ctrl);
int ngpoll_set_host_memory(struct ngpoll_ctrl *ctrl, u64 bytes, dma_addr_t list, u32 nr_entries);
int ngpoll_set_shadow(struct ngpoll_ctrl *ctrl, dma_addr_t values, dma_addr_t events);
int ngpoll_request_queues(struct ngpoll_ctrl *ctrl, unsigned int count);
int ngpoll_create_hw_queue(struct ngpoll_queue *q);
int ngpoll_delete_hw_queue(struct ngpoll_queue *q);

/* binding.c */
int ngpoll_binding_init(void);
void ngpoll_binding_exit(void);
bool ngpoll_binding_claims(const struct pci_dev *pdev);
void ngpoll_binding_report(struct pci_driver *driver);

/* cache.c */
int ngpoll_cache_create(struct ngpoll_file *file);
void ngpoll_cache_destroy(struct ngpoll_cache *cache);
void ngpoll_cache_look_up(struct ngpoll_cache *cache, struct ngpoll_cmd *cmd, unsigned long addr);

/* counters.c */
int ngpoll_counters_attach(struct ngpoll_ctrl *ctrl);

/* ctrl.c */
struct ngpoll_ctrl *ngpoll_ctrl_alloc(struct pci_dev *pdev, void __iomem *bar,
				      unsigned long quirks);
int ngpoll_ctrl_start(struct ngpoll_ctrl *ctrl);
void ngpoll_ctrl_set_state(struct ngpoll_ctrl *ctrl, enum ngpoll_ctrl_state state);
void ngpoll_ctrl_fail(struct ngpoll_ctrl *ctrl);
void ngpoll_ctrl_shut_down(struct ngpoll_ctrl *ctrl);
void ngpoll_ctrl_stop(struct ngpoll_ctrl *ctrl);
const char *ngpoll_ctrl_state_name(const struct ngpoll_ctrl *ctrl);

/* debugfs.c */
void ngpoll_debugfs_init(void);
void ngpoll_debugfs_exit(void);
void ngpoll_debugfs_add(struct ngpoll_ctrl *ctrl);
void ngpoll_debugfs_del(struct ngpoll_ctrl *ctrl);

/* disk.c */
int ngpoll_disk_alloc(struct ngpoll_ns *ns);
int ngpoll_disk_claim(struct ngpoll_file *file);

/* publish.c */
void ngpoll_publish_init(struct ngpoll_ctrl *ctrl);
void ngpoll_publish_scan(struct ngpoll_ctrl *ctrl);
int ngpoll_publish_await(struct ngpoll_ctrl *ctrl);
void ngpoll_publish_stop(struct ngpoll_ctrl *ctrl);

/* effects.c */
int ngpoll_execute_admin(struct ngpoll_ctrl *ctrl, struct ngpoll_cmd *cmd);
int ngpoll_submit_admin(struct ngpoll_ctrl *ctrl, struct ngpoll_cmd *cmd);
int ngpoll_rescan(struct ngpoll_ctrl *ctrl);
int ngpoll_rescan_and_publish(struct ngpoll_ctrl *ctrl);
void ngpoll_follow_activation(struct ngpoll_ctrl *ctrl);

/* events.c */
void ngpoll_events_init(struct ngpoll_ctrl *ctrl);
void ngpoll_events_start(struct ngpoll_ctrl *ctrl);
void ngpoll_events_stop(struct ngpoll_ctrl *ctrl);

/* host_memory.c */
void ngpoll_host_memory_enable(struct ngpoll_ctrl *ctrl);
void ngpoll_host_memory_disable(struct ngpoll_ctrl *ctrl);
void ngpoll_host_memory_free(struct ngpoll_ctrl *ctrl);

/* identify.c */
int ngpoll_identify_ctrl(struct ngpoll_ctrl *ctrl);
u32 ngpoll_activation_limit_ms(const struct ngpoll_ctrl *ctrl);
int ngpoll_identify_effects(struct ngpoll_ctrl *ctrl, u8 csi, struct nvme_effects_log *log);
int ngpoll_identify_ns(struct ngpoll_ctrl *ctrl, u32 nsid, struct ngpoll_ns_info *info,
		       void *buffer);

/* io_queues.c */
int ngpoll_io_queues_create(struct ngpoll_ctrl *ctrl);
int ngpoll_io_queues_recreate(struct ngpoll_ctrl *ctrl);
void ngpoll_io_queues_delete(struct ngpoll_ctrl *ctrl);
unsigned int ngpoll_nr_irq_queues(const struct ngpoll_ctrl *ctrl);
struct ngpoll_queue *ngpoll_shared_queue(const struct ngpoll_ctrl *ctrl, unsigned int index);
unsigned int ngpoll_irq_types(const struct ngpoll_ctrl *ctrl);
void ngpoll_io_pause(struct ngpoll_ctrl *ctrl, u8 reason, unsigned long patience);
void ngpoll_io_resume(struct ngpoll_ctrl *ctrl, u8 reason);

/* ioctl.c */
long ngpoll_passthru_ioctl(struct ngpoll_file *file, unsigned int request, void __user *argp);
long ngpoll_ctrl_ioctl(struct file *filp, unsigned int request, unsigned long arg);
long ngpoll_ns_ioctl(struct file *filp, unsigned int request, unsigned long arg);

/* lease.c */
struct ngpoll_queue *ngpoll_lease(struct ngpoll_file *file, unsigned long flags);
void ngpoll_lease_end(struct ngpoll_file *file);

/* nodes.c */
int ngpoll_nodes_init(void);
void ngpoll_nodes_exit(void);
int ngpoll_ctrl_node_name(struct ngpoll_ctrl *ctrl);
int ngpoll_ctrl_node_add(struct ngpoll_ctrl *ctrl);
void ngpoll_ctrl_node_del(struct ngpoll_ctrl *ctrl);
void ngpoll_ctrl_node_unname(struct ngpoll_ctrl *ctrl);
int ngpoll_ns_node_add(struct ngpoll_ns *ns);
void ngpoll_ns_node_del(struct ngpoll_ns *ns);

/* ns.c */
void ngpoll_ns_scan(struct ngpoll_ctrl *ctrl);
struct ngpoll_ns *ngpoll_ns_get_only(struct ngpoll_ctrl *ctrl);
void ngpoll_ns_remove_all(struct ngpoll_ctrl *ctrl);

/* pci.c */
extern struct pci_driver ngpoll_pci_driver;

/* quirks.c */
extern const struct kernel_param_ops ngpoll_quirks_ops;
int ngpoll_quirks_of(const struct pci_dev *pdev, unsigned long *quirks);
int ngpoll_quirks_show(unsigned long quirks, char *page);

/* recovery.c */
void ngpoll_recovery_init(struct ngpoll_ctrl *ctrl);
void ngpoll_recovery_stop(struct ngpoll_ctrl *ctrl);
void ngpoll_recover(struct ngpoll_ctrl *ctrl);
int ngpoll_reset(struct ngpoll_ctrl *ctrl, bool subsystem);
void ngpoll_recovery_lock_settled(struct ngpoll_ctrl *ctrl);
void ngpoll_recovery_hold(struct ngpoll_ctrl *ctrl, enum ngpoll_held_for reason);
void ngpoll_recovery_link_lost(struct ngpoll_ctrl *ctrl);
void ngpoll_recovery_release(struct ngpoll_ctrl *ctrl, enum ngpoll_held_for reason);

/* regs.c; once the watchdog runs, these need the state lock */
u32 ngpoll_regs_status(const struct ngpoll_ctrl *ctrl);
int ngpoll_regs_probe(struct ngpoll_ctrl *ctrl);
int ngpoll_regs_enable(struct ngpoll_ctrl *ctrl);
int ngpoll_regs_disable(struct ngpoll_ctrl *ctrl, bool reset_function);
int ngpoll_regs_shut_down(struct ngpoll_ctrl *ctrl);
void ngpoll_regs_reset_subsystem(struct ngpoll_ctrl *ctrl);
void ngpoll_regs_stop_dma(struct ngpoll_ctrl *ctrl);

/* ring.c */
int ngpoll_ring_setup(struct file *node, void __user *argp);

/* shadow.c */
void ngpoll_shadow_enable(struct ngpoll_ctrl *ctrl);
void ngpoll_shadow_clear(struct ngpoll_queue *q);
void ngpoll_shadow_ring(struct ngpoll_queue *q, u32 __iomem *doorbell, u16 value);
void ngpoll_shadow_free(struct ngpoll_ctrl *ctrl);

/* sync.c */
int ngpoll_execute(struct ngpoll_queue *q, struct ngpoll_cmd *cmd);

/* sysfs.c */
extern const struct attribute_group *ngpoll_ctrl_groups[];
extern const struct attribute_group *ngpoll_ns_groups[];
extern const struct attribute_group *ngpoll_disk_groups[];

/* uring.c */
int ngpoll_uring_io(struct io_uring_cmd *ioucmd, unsigned int issue_flags);
int ngpoll_uring_admin(struct io_uring_cmd *ioucmd, unsigned int issue_flags);
int ngpoll_uring_poll(struct io_uring_cmd *ioucmd, struct io_comp_batch *iob,
		      unsigned int poll_flags);

/* watchdog.c */
void ngpoll_watchdog_init(struct ngpoll_ctrl *ctrl);
void ngpoll_watchdog_start(struct ngpoll_ctrl *ctrl);
void ngpoll_watchdog_stop(struct ngpoll_ctrl *ctrl);

#endif
