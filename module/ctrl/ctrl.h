/* SPDX-License-Identifier: GPL-2.0 */
/* The controller layer: starting, resetting and stopping a controller, and its namespaces. */
#ifndef NGPOLL_CTRL_H
#define NGPOLL_CTRL_H

#include "queue/queue.h"

/* events.c */
void ngpoll_events_start(struct ngpoll_ctrl *ctrl);

/* health.c */
int ngpoll_health_log(struct ngpoll_ctrl *ctrl, struct nvme_smart_log *log);
int ngpoll_health_threshold(struct ngpoll_ctrl *ctrl, bool set, u32 value, u32 *result);

/* io_queues.c */
unsigned int ngpoll_nr_irq_queues(const struct ngpoll_ctrl *ctrl);
struct ngpoll_queue *ngpoll_shared_queue(const struct ngpoll_ctrl *ctrl, unsigned int index);

/* lease.c */
struct ngpoll_queue *ngpoll_lease(struct ngpoll_file *file, unsigned long flags);
void ngpoll_lease_end(struct ngpoll_file *file);

/* lifecycle.c */
struct ngpoll_ctrl *ngpoll_ctrl_alloc(struct pci_dev *pdev, void __iomem *bar,
				      unsigned long quirks);
int ngpoll_ctrl_start(struct ngpoll_ctrl *ctrl);
void ngpoll_ctrl_fail(struct ngpoll_ctrl *ctrl);
void ngpoll_ctrl_shut_down(struct ngpoll_ctrl *ctrl);
void ngpoll_ctrl_stop(struct ngpoll_ctrl *ctrl);

/* ns.c */
struct ngpoll_ns *ngpoll_ns_get_only(struct ngpoll_ctrl *ctrl);
void ngpoll_ns_remove_all(struct ngpoll_ctrl *ctrl);

/* power.c */
void ngpoll_power_table(const struct nvme_id_ctrl *id, u32 max_latency_us, bool avoid_deepest,
			struct nvme_feat_auto_pst *table);

/* recovery.c */
int ngpoll_reset(struct ngpoll_ctrl *ctrl, bool subsystem);
void ngpoll_ctrl_suspend(struct ngpoll_ctrl *ctrl, enum ngpoll_suspended_for reason);
void ngpoll_ctrl_resume(struct ngpoll_ctrl *ctrl, enum ngpoll_suspended_for reason);
void ngpoll_recovery_link_lost(struct ngpoll_ctrl *ctrl);

/* scan.c */
int ngpoll_rescan(struct ngpoll_ctrl *ctrl);
int ngpoll_scan_await_nodes(struct ngpoll_ctrl *ctrl);

/* shares.c */
struct ngpoll_shares {
	unsigned int irq, polled, dedicated;
};

struct ngpoll_shares ngpoll_share_out(unsigned int total, unsigned int cpus,
				      const struct ngpoll_queue_counts *wanted);

/* state.c */
const char *ngpoll_ctrl_state_name(const struct ngpoll_ctrl *ctrl);
bool ngpoll_ctrl_change_state(struct ngpoll_ctrl *ctrl, enum ngpoll_ctrl_state state);

/* user_admin.c */
int ngpoll_execute_admin(struct ngpoll_ctrl *ctrl, const struct ngpoll_cmd *cmd,
			 ngpoll_abandoned_fn abandoned);
int ngpoll_submit_admin(struct ngpoll_ctrl *ctrl, struct ngpoll_cmd *cmd,
			ngpoll_abandoned_fn abandoned);

#endif
