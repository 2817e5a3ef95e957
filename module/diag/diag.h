/* SPDX-License-Identifier: GPL-2.0 */
/* The diagnostic front end: what sysfs and debugfs show. */
#ifndef NGPOLL_DIAG_H
#define NGPOLL_DIAG_H

#include "base/types.h"

/* counters.c */
int ngpoll_counters_attach(struct ngpoll_ctrl *ctrl);

/* debugfs.c */
void ngpoll_debugfs_init(void);
void ngpoll_debugfs_exit(void);
void ngpoll_debugfs_add(struct ngpoll_ctrl *ctrl);
void ngpoll_debugfs_del(struct ngpoll_ctrl *ctrl);

/* hwmon.c */
void ngpoll_hwmon_add(struct ngpoll_ctrl *ctrl);
void ngpoll_hwmon_del(struct ngpoll_ctrl *ctrl);

/* sysfs.c */
extern const struct attribute_group *ngpoll_ctrl_groups[];
extern const struct attribute_group *ngpoll_ns_groups[];
extern const struct attribute_group *ngpoll_disk_groups[];

#endif
