/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the controller layer call in each other. */
#ifndef NGPOLL_CTRL_INTERNAL_H
#define NGPOLL_CTRL_INTERNAL_H

#include "ctrl/ctrl.h"

/* admin.c. Even with a patience of 0, a command that fails is tried again briefly. */
int ngpoll_own_memory_alloc(struct ngpoll_ctrl *ctrl);
void ngpoll_own_memory_free(struct ngpoll_ctrl *ctrl);
struct nvme_command ngpoll_identify_command(u8 cns, u32 nsid, u8 csi);
struct nvme_command ngpoll_log_command(u8 page, u32 nsid, u8 csi, u32 len);
int ngpoll_admin_once(struct ngpoll_ctrl *ctrl, const struct nvme_command *sqe, void *data, u32 len,
		      u32 *result);
int ngpoll_admin_run(struct ngpoll_ctrl *ctrl, const struct nvme_command *sqe, void *data, u32 len,
		     u32 *result, unsigned long patience);
int ngpoll_identify(struct ngpoll_ctrl *ctrl, u8 cns, u32 nsid, u8 csi, void *data);
int ngpoll_get_log(struct ngpoll_ctrl *ctrl, u8 page, u32 nsid, u8 csi, void *data, u32 len,
		   unsigned long patience);
int ngpoll_create_hw_queue(struct ngpoll_queue *q, unsigned long patience);
int ngpoll_delete_hw_queue(struct ngpoll_queue *q);

/* Retries only briefly: the command is optional, and some drives never set Do Not Retry. */
static inline int ngpoll_admin_try(struct ngpoll_ctrl *ctrl, const struct nvme_command *sqe)
{
	return ngpoll_admin_run(ctrl, sqe, NULL, 0, NULL, 0);
}

/* events.c */
void ngpoll_events_init(struct ngpoll_ctrl *ctrl);
void ngpoll_events_post(struct ngpoll_ctrl *ctrl);
void ngpoll_events_stop(struct ngpoll_ctrl *ctrl);

/* features.c */
int ngpoll_enable_features(struct ngpoll_ctrl *ctrl);
int ngpoll_request_queues(struct ngpoll_ctrl *ctrl, unsigned int count);
void ngpoll_shadow_free(struct ngpoll_ctrl *ctrl);

/* firmware.c */
int ngpoll_firmware_commit(struct ngpoll_ctrl *ctrl, const struct ngpoll_cmd *cmd,
			   ngpoll_abandoned_fn abandoned);
void ngpoll_firmware_follow(struct ngpoll_ctrl *ctrl);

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
void ngpoll_io_queues_drop_sgl(struct ngpoll_ctrl *ctrl);
unsigned int ngpoll_irq_types(const struct ngpoll_ctrl *ctrl);
void ngpoll_io_pause(struct ngpoll_ctrl *ctrl, u8 reason, unsigned long patience);
void ngpoll_io_resume(struct ngpoll_ctrl *ctrl, u8 reason);
bool ngpoll_io_in_flight(struct ngpoll_ctrl *ctrl, u32 nsid);

/* ns.c; these need the scan lock */
int ngpoll_ns_add(struct ngpoll_ctrl *ctrl, u32 nsid, const struct ngpoll_ns_info *info,
		  void *buffer);
int ngpoll_ns_update(struct ngpoll_ns *ns, const struct ngpoll_ns_info *info, void *buffer);
void ngpoll_ns_not_identified(struct ngpoll_ns *ns, int err);
void ngpoll_ns_doubt(struct ngpoll_ns *ns);
bool ngpoll_ns_must_wait(const struct ngpoll_ns *ns);
void ngpoll_ns_set_paused(struct ngpoll_ns *ns, bool paused);
void ngpoll_ns_remove(struct ngpoll_ns *ns);
void ngpoll_ns_remove_list(struct list_head *list);

/* ns_limits.c */
int ngpoll_ns_limits_read_dataless(struct ngpoll_ctrl *ctrl, void *buffer);
void ngpoll_ns_limits_take(const struct ngpoll_ctrl *ctrl, const struct nvme_id_ns *id,
			   struct ngpoll_ns_limits *limits);
int ngpoll_ns_limits_read_zones(struct ngpoll_ctrl *ctrl, u32 nsid, unsigned int lbaf,
				struct ngpoll_ns_limits *limits, void *buffer);

/* power.c */
void ngpoll_power_init(struct ngpoll_ctrl *ctrl);
bool ngpoll_power_plan(const struct ngpoll_ctrl *ctrl, struct nvme_feat_auto_pst *table);

/* recovery.c */
void ngpoll_recovery_init(struct ngpoll_ctrl *ctrl);
void ngpoll_recovery_stop(struct ngpoll_ctrl *ctrl);
void ngpoll_recover(struct ngpoll_ctrl *ctrl);
void ngpoll_recovery_lock_settled(struct ngpoll_ctrl *ctrl);

/* regs.c; once the watchdog runs, these need the state lock */
u32 ngpoll_regs_status(const struct ngpoll_ctrl *ctrl);
int ngpoll_regs_probe(struct ngpoll_ctrl *ctrl);
int ngpoll_regs_enable(struct ngpoll_ctrl *ctrl);
int ngpoll_regs_disable(struct ngpoll_ctrl *ctrl, bool reset_function);
int ngpoll_regs_shut_down(struct ngpoll_ctrl *ctrl);
void ngpoll_regs_reset_subsystem(struct ngpoll_ctrl *ctrl);
void ngpoll_regs_stop_dma(struct ngpoll_ctrl *ctrl);

/* scan.c */
void ngpoll_scan_init(struct ngpoll_ctrl *ctrl);
void ngpoll_scan_stop(struct ngpoll_ctrl *ctrl);
void ngpoll_scan_doubt(struct ngpoll_ctrl *ctrl, u32 nsid);
void ngpoll_scan_begin_pause(struct ngpoll_ctrl *ctrl, u32 nsid);
void ngpoll_scan_end_pause(struct ngpoll_ctrl *ctrl);
void ngpoll_scan_now(struct ngpoll_ctrl *ctrl);
void ngpoll_scan_after_restart(struct ngpoll_ctrl *ctrl);
void ngpoll_scan_soon(struct ngpoll_ctrl *ctrl);

/* watchdog.c */
void ngpoll_watchdog_init(struct ngpoll_ctrl *ctrl);
void ngpoll_watchdog_start(struct ngpoll_ctrl *ctrl);
void ngpoll_watchdog_stop(struct ngpoll_ctrl *ctrl);

#endif
