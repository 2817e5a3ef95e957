/* SPDX-License-Identifier: GPL-2.0 */
/* The module's parameters. */
#ifndef NGPOLL_BASE_PARAMS_H
#define NGPOLL_BASE_PARAMS_H

#include <linux/bits.h>
#include <linux/jiffies.h>
#include <linux/moduleparam.h>

struct notifier_block;
struct pci_dev;

/* A command ID has the slot's index in its low bits, and the slot's generation count above. */
#define NGPOLL_SLOT_BITS	12
#define NGPOLL_MIN_DEPTH	2
#define NGPOLL_MAX_DEPTH	BIT(NGPOLL_SLOT_BITS)

#define NGPOLL_MAX_TIMEOUT_SECONDS	86400U

/* A count that a user has chosen may take all of a drive's queues but one. */
struct ngpoll_queue_counts {
	unsigned int polled, leases;
	bool polled_chosen, leases_chosen;
};

struct ngpoll_params {
	struct ngpoll_queue_counts queues;
	unsigned int max_user_queues;
	unsigned int map_cache_mb;
	unsigned int max_host_mem_size_mb;
	unsigned int io_queue_depth;
	unsigned int io_timeout;
	unsigned int admin_timeout;
	unsigned int first_instance;
	int partition_group;
	int default_ps_max_latency_us;	/* negative for nvme-core's */
	bool use_sgl;
	bool lazy_unmap;
	char *devices;
	char *quirks;		/* this, @drive_queues and @queues are under the parameter lock */
	char drive_queues[4000];
};

extern struct ngpoll_params ngpoll_params;

/* How long, in jiffies, the driver retries after a transient failure while I/O waits. */
static inline unsigned long ngpoll_patience(void)
{
	return (unsigned long)READ_ONCE(ngpoll_params.admin_timeout) * HZ;
}

/* addresses.c */
u64 ngpoll_address_of(const struct pci_dev *pdev);
const char *ngpoll_address_parse(const char *text, u64 *address);

/* queue_counts.c */
extern const struct kernel_param_ops ngpoll_drive_queues_ops;
int ngpoll_queue_counts_of(const struct pci_dev *pdev, struct ngpoll_queue_counts *counts);

/* quirks.c */
extern const struct kernel_param_ops ngpoll_quirks_ops;
int ngpoll_quirks_of(const struct pci_dev *pdev, unsigned long *quirks);
int ngpoll_quirks_show(unsigned long quirks, char *page);

/* timeouts.c */
void ngpoll_timeouts_init(void);
void ngpoll_timeouts_exit(void);
void ngpoll_timeouts_inherit(void);
void ngpoll_timeout_was_set(const unsigned int *seconds);
void ngpoll_timeouts_follow(struct notifier_block *follower);
void ngpoll_timeouts_unfollow(struct notifier_block *follower);

#endif
