/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finding a device address for the data of a queue's first free slot: in the file's lasting
 * mappings, in the queue's cache, or from the DMA API. The caller holds the queue's lock, so that
 * mapping cannot race with the device's removal.
 */
#ifndef NGPOLL_MAP_H
#define NGPOLL_MAP_H

#include "queue/cache.h"

int ngpoll_queue_map_list(struct ngpoll_queue *q, const struct ngpoll_cmd *cmd,
			  struct nvme_common_command *sqe);

/* For physically contiguous data. Returns its address, or DMA_MAPPING_ERROR. */
static __always_inline dma_addr_t ngpoll_queue_map_page(struct ngpoll_queue *q,
							struct ngpoll_file *file, struct page *page,
							u32 offset, u32 len,
							enum dma_data_direction dir,
							bool registered)
{
	phys_addr_t start = page_to_phys(page) + offset;

	if (q->caps & NGPOLL_DMA_IDENTITY) {
		q->free->map.source = NGPOLL_OWN_MAPPING;
		return start;
	}
	if (q->caps & NGPOLL_DMA_CACHE)
		return ngpoll_cache_map_range(q, file, start, len, dir, registered);
	return ngpoll_dma_map_page(q->dma_dev, &q->free->map, page, offset, len, dir, &q->caps);
}

/* Returns DMA_MAPPING_ERROR unless @cmd has found a lasting mapping that is still there. */
static __always_inline dma_addr_t ngpoll_queue_use_lasting(struct ngpoll_queue *q,
							   const struct ngpoll_cmd *cmd)
{
	if (likely(!cmd->lasting) || cmd->lasting_epoch != READ_ONCE(cmd->file->lasting_epoch))
		return DMA_MAPPING_ERROR;
	q->free->map.premapped = cmd->lasting;
	q->free->map.source = NGPOLL_PREMAPPED;
	return cmd->lasting_addr;
}

/* Map @cmd's data and fill in @sqe's data pointer. */
static __always_inline int ngpoll_queue_map(struct ngpoll_queue *q, const struct ngpoll_cmd *cmd,
					    struct nvme_common_command *sqe)
{
	dma_addr_t addr;

	if (unlikely(!cmd->len)) {
		q->free->map.source = NGPOLL_OWN_MAPPING;
		return 0;
	}
	if (unlikely(cmd->scatter))
		return ngpoll_queue_map_list(q, cmd, sqe);
	addr = ngpoll_queue_use_lasting(q, cmd);
	if (addr == DMA_MAPPING_ERROR)
		addr = ngpoll_queue_map_page(q, cmd->file, cmd->page, cmd->offset, cmd->len,
					     ngpoll_direction(cmd->sqe.common.opcode),
					     cmd->registered);
	if (unlikely(addr == DMA_MAPPING_ERROR))
		return -ENOMEM;
	ngpoll_point_at(sqe, addr, cmd->len,
			cmd->file->is_disk ? !ngpoll_fits_in_command(cmd->offset, cmd->len, false) :
					     q->caps & NGPOLL_DMA_SGL);
	return 0;
}

static __always_inline void ngpoll_queue_unmap(struct ngpoll_queue *q, struct ngpoll_mapping *map)
{
	if (likely(!map->len))
		return;
	if (map->source == NGPOLL_CACHED)
		ngpoll_cache_put(map->cached);
	if (unlikely(map->scatter))
		ngpoll_dma_unmap_scatter(q->dma_dev, map);
	else if (map->source == NGPOLL_OWN_MAPPING)
		dma_unmap_page(q->dma_dev, map->addr, map->len, map->dir);
	map->len = 0;
}

#endif
