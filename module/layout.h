/* SPDX-License-Identifier: GPL-2.0 */
/* What a block device must know of a namespace, beyond the format that passthrough needs. */
#ifndef NGPOLL_LAYOUT_H
#define NGPOLL_LAYOUT_H

#include <linux/nvme.h>

struct ngpoll_ctrl;

/* The controller's bounds on commands without data, as it reports them. 0 is none. */
struct ngpoll_dataless_limits {
	u32 discard_blocks;
	u8 discard_ranges;
	u8 zeroes_order;	/* of controller pages */
};

/* Sizes are in logical blocks. It is cleared before it is filled, so memcmp() compares two. */
struct ngpoll_layout {
	u32 atomic_write, preferred_write, optimal_write, preferred_discard, boundary;
	struct ngpoll_dataless_limits dataless;
	bool read_only, caches_writes;
	bool discards, writes_zeroes, zeroes_may_deallocate;

	u8 pi_type;		/* 0 also for protection that the block layer cannot make */
	bool pi_first;		/* in the metadata, and not last */

	u64 zone_size;		/* 0 for zones that the block layer cannot use */
	u32 open_zones, active_zones;	/* 0 is no limit */
	u8 append_order;	/* of controller pages; 0 is no limit */
};

int ngpoll_layout_read_dataless(struct ngpoll_ctrl *ctrl, void *buffer);
void ngpoll_layout_take(const struct ngpoll_ctrl *ctrl, const struct nvme_id_ns *id,
			struct ngpoll_layout *layout);
int ngpoll_layout_read_zones(struct ngpoll_ctrl *ctrl, u32 nsid, unsigned int lbaf,
			     struct ngpoll_layout *layout, void *buffer);

#endif
