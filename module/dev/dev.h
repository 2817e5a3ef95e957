/* SPDX-License-Identifier: GPL-2.0 */
/* The device nodes. This layer connects them to the front ends. */
#ifndef NGPOLL_DEV_H
#define NGPOLL_DEV_H

#include "base/types.h"

/* ioctl.c */
long ngpoll_ctrl_ioctl(struct file *filp, unsigned int request, unsigned long arg);
long ngpoll_ns_passthru_ioctl(struct ngpoll_file *file, unsigned int request, void __user *argp);
long ngpoll_ns_ioctl(struct file *filp, unsigned int request, unsigned long arg);

/* names.c */
int ngpoll_names_reserve(u64 address);
void ngpoll_names_exit(void);
int ngpoll_name_ctrl(struct ngpoll_ctrl *ctrl);
int ngpoll_name_ns(struct ngpoll_ns *ns);
void ngpoll_unname_ns(struct ngpoll_ns *ns);
int ngpoll_check_name(const struct ngpoll_ctrl *ctrl);

/* nodes.c */
int ngpoll_nodes_init(void);
void ngpoll_nodes_exit(void);
int ngpoll_ctrl_node_init(struct ngpoll_ctrl *ctrl);
int ngpoll_ctrl_node_add(struct ngpoll_ctrl *ctrl);
void ngpoll_ctrl_node_del(struct ngpoll_ctrl *ctrl);
int ngpoll_ns_node_add(struct ngpoll_ns *ns);
void ngpoll_ns_node_del(struct ngpoll_ns *ns);

/* partition.c */
int ngpoll_partition_open(struct ngpoll_ns *ns, struct block_device *partition, blk_mode_t mode,
			  void __user *argp);

/* publish.c */
void ngpoll_publish_init(struct ngpoll_ctrl *ctrl);
void ngpoll_publish_stop(struct ngpoll_ctrl *ctrl);

#endif
