/* SPDX-License-Identifier: GPL-2.0 */
/* An NVMe controller driven from user space: bring-up, admin commands and shutdown. */
#ifndef NGPOLL_VFIO_CTRL_H
#define NGPOLL_VFIO_CTRL_H

#include <pthread.h>

#include "device.h"
#include "hw.h"

#define VFIO_MAX_QUEUES	1024

struct ngpoll_ns;

struct vfio_ctrl {
	struct vfio_device dev;
	const char *address;
	unsigned long quirks;
	uint64_t cap;
	uint32_t cc;
	bool has_sgl;
	char *doorbells;
	size_t doorbell_bytes;
	int death;		/* an errno, read without the lock; then memory is out of reach */

	pthread_mutex_t lock;	/* all below */
	struct admin_memory *admin;
	uint64_t admin_iova;
	uint64_t copy_iova;	/* where each admin command's data is, in turn */
	bool formatted;		/* so the geometry may be out of date */
	unsigned int admin_sent;
	unsigned int nr_queues;
	bool queue_used[VFIO_MAX_QUEUES + 1];
};

struct vfio_rings {
	uint64_t sq_iova, cq_iova;
	unsigned int sq_entries, cq_entries;
};

int ngpoll_vfio_ctrl_open(struct ngpoll_ns *ns, struct ngpoll_error *error);
void ngpoll_vfio_ctrl_close(struct ngpoll_ns *ns);
int ngpoll_vfio_admin(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, uint64_t *result);

/* Returns the new queue pair's ID, or a negative errno. */
int ngpoll_vfio_create_queue(struct vfio_ctrl *ctrl, const struct vfio_rings *rings,
			     struct ngpoll_error *error);
void ngpoll_vfio_delete_queue(struct vfio_ctrl *ctrl, unsigned int id);
uint32_t *ngpoll_vfio_doorbell(const struct vfio_ctrl *ctrl, unsigned int id, bool completion);

/*
 * Disable the controller if the caller has a @complaint, which is a negative
 * errno, or if it has failed or gone. Returns why it is dead, or 0.
 */
int ngpoll_vfio_check(struct vfio_ctrl *ctrl, int complaint);

#endif
