/* SPDX-License-Identifier: GPL-2.0 */
/* Mapping a command's pages for the device, and describing them as PRPs or an SGL. */
#ifndef NGPOLL_DMA_H
#define NGPOLL_DMA_H

#include <linux/dma-mapping.h>

#include "cmd/cmd.h"
#include "cmd/scatter.h"

/* Drives are known to take an SGL segment of one page; longer buffers go by PRPs. */
#define NGPOLL_MAX_SGL_DESCRIPTORS	(NGPOLL_PAGE_SIZE / sizeof(struct nvme_sgl_desc))

struct ngpoll_cache_entry;

/* Whose mapping a command's data uses. */
enum ngpoll_source {
	NGPOLL_OWN_MAPPING,
	NGPOLL_PREMAPPED,
	NGPOLL_CACHED,
};

/* What a slot must remember to unmap its command's data. */
struct ngpoll_mapping {
	union {
		struct ngpoll_scatter *scatter;
		u64 cookie;	/* for a bulk command, which has no mapping of its own */
	};
	union {		/* by @source */
		dma_addr_t addr;
		struct ngpoll_premapped *premapped;
		struct ngpoll_cache_entry *cached;
	};
	u32 len;	/* 0 if there is nothing to undo, as in every free slot */
	u8 dir;
	u8 source;	/* not set for a bulk command */
};

size_t ngpoll_list_size(unsigned int nr_pages);
int ngpoll_dma_map_scatter(struct device *dev, struct ngpoll_mapping *map, u32 len,
			   struct nvme_common_command *sqe, bool sgl);
void ngpoll_dma_unmap_scatter(struct device *dev, const struct ngpoll_mapping *map);

/* Can the command's data pointer alone describe this contiguous range? */
static inline bool ngpoll_fits_in_command(size_t offset, size_t len, bool sgl)
{
	return likely(sgl) || offset % NGPOLL_PAGE_SIZE + len <= 2 * NGPOLL_PAGE_SIZE;
}

static inline void ngpoll_sgl_set(struct nvme_sgl_desc *desc, dma_addr_t addr, u32 len, u8 type)
{
	/* The length, three reserved bytes and the type, in one store. */
	__le64 rest = cpu_to_le64(len | (u64)type << 60);

	desc->addr = cpu_to_le64(addr);
	memcpy((void *)desc + sizeof(desc->addr), &rest, sizeof(rest));
}

/* Bits of a queue's caps: how its device does DMA. */
#define NGPOLL_DMA_SGL		BIT(0)
#define NGPOLL_DMA_DIRECT	BIT(1)	/* no IOMMU translates its addresses */
#define NGPOLL_DMA_IDENTITY	BIT(2)	/* and they are the physical ones */
#define NGPOLL_DMA_CACHE	BIT(3)	/* the queue has a mapping cache */

/* Fill in the data pointer, for a range that ngpoll_fits_in_command(). */
static __always_inline void ngpoll_point_at(struct nvme_common_command *sqe, dma_addr_t addr,
					    u32 len, bool sgl)
{
	if (likely(sgl)) {
		sqe->flags = NVME_CMD_SGL_METABUF;
		ngpoll_sgl_set(&sqe->dptr.sgl, addr, len, NVME_SGL_FMT_DATA_DESC);
	} else {
		dma_addr_t second = (addr | (NGPOLL_PAGE_SIZE - 1)) + 1;

		sqe->dptr.prp1 = cpu_to_le64(addr);
		sqe->dptr.prp2 = cpu_to_le64(addr + len > second ? second : 0);
	}
}

/* For physically contiguous data. Returns its address, or DMA_MAPPING_ERROR. */
static __always_inline dma_addr_t ngpoll_dma_map_page(struct device *dev,
						      struct ngpoll_mapping *map, struct page *page,
						      u32 offset, u32 len,
						      enum dma_data_direction dir, const u8 *caps)
{
	dma_addr_t addr;

	map->source = NGPOLL_OWN_MAPPING;
	addr = dma_map_page(dev, page, offset, len, dir);
	if (unlikely(dma_mapping_error(dev, addr)))
		return DMA_MAPPING_ERROR;
	/* Even a direct device can be given a bounce buffer, so ask about this address too. */
	if (unlikely(!(*caps & NGPOLL_DMA_DIRECT) || dma_need_sync(dev, addr)))
		*map = (struct ngpoll_mapping) { .addr = addr, .len = len, .dir = dir };
	return addr;
}

#endif
