/* SPDX-License-Identifier: GPL-2.0 */
/* A command's data, as parts of premapped buffers. */
#ifndef NGPOLL_PARTS_H
#define NGPOLL_PARTS_H

#include "cmd/buffers.h"
#include "cmd/premapped.h"

/* Inside @buf. It starts at a multiple of 4 bytes, and ends at one unless it is the last. */
struct ngpoll_part {
	const struct ngpoll_premapped *buf;
	u32 offset;
	u32 len;
};

int ngpoll_parts_take(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares,
		      const struct ngpoll_part *data, const struct ngpoll_part *metadata);

#endif
