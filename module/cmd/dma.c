// SPDX-License-Identifier: GPL-2.0
/* DMA-mapping a scatter list, and building its PRP list or SGL. */
#include <linux/log2.h>

#include "cmd/dma.h"

#define PRPS_PER_PAGE		(NGPOLL_PAGE_SIZE / sizeof(__le64))
/* Some controllers need this, and it costs the others little. */
#define MIN_LIST_ALIGNMENT	((size_t)512)
/* Below this average, the in-tree driver uses PRPs, so firmware sees few such SGLs. */
#define SHORT_SEGMENT		SZ_32K

/* The last entry of each full page of a PRP list is spent on the link to the next. */
static size_t prp_list_len(unsigned int nr_entries)
{
	return (nr_entries + nr_entries / (PRPS_PER_PAGE - 1)) * sizeof(__le64);
}

/*
 * The bytes that a PRP list or an SGL needs for @nr_pages host pages. kmalloc() aligns a power of
 * two to its size, so a list crosses a page only at a link.
 */
size_t ngpoll_list_size(unsigned int nr_pages)
{
	size_t prp = prp_list_len(nr_pages << (PAGE_SHIFT - NGPOLL_PAGE_SHIFT));
	size_t descriptors = min_t(size_t, nr_pages, NGPOLL_MAX_SGL_DESCRIPTORS);

	return roundup_pow_of_two(max3(prp, descriptors * sizeof(struct nvme_sgl_desc),
				       MIN_LIST_ALIGNMENT));
}

static int map_list(struct device *dev, struct ngpoll_scatter *scatter, size_t len)
{
	scatter->list_addr = dma_map_single(dev, scatter->list, len, DMA_TO_DEVICE);
	if (dma_mapping_error(dev, scatter->list_addr))
		return -ENOMEM;
	scatter->list_len = len;
	return 0;
}

static int describe_sgl(struct device *dev, struct ngpoll_scatter *scatter, int nr_mapped,
			struct nvme_common_command *sqe)
{
	struct nvme_sgl_desc *desc = nr_mapped == 1 ? &sqe->dptr.sgl : scatter->list;
	struct scatterlist *sg = scatter->sg;
	int i, ret;

	sqe->flags = NVME_CMD_SGL_METABUF;
	for (i = 0; i < nr_mapped; i++)
		ngpoll_sgl_set(&desc[i], sg_dma_address(&sg[i]), sg_dma_len(&sg[i]),
			       NVME_SGL_FMT_DATA_DESC);
	if (nr_mapped == 1)
		return 0;

	ret = map_list(dev, scatter, nr_mapped * sizeof(*desc));
	if (!ret)
		ngpoll_sgl_set(&sqe->dptr.sgl, scatter->list_addr, scatter->list_len,
			       NVME_SGL_FMT_LAST_SEG_DESC);
	return ret;
}

/* The start of the device page after the one at @addr, moving on to the next segment if need be. */
static dma_addr_t next_prp(struct scatterlist **sg, dma_addr_t addr)
{
	addr = (addr | (NGPOLL_PAGE_SIZE - 1)) + 1;
	if (addr - sg_dma_address(*sg) < sg_dma_len(*sg))
		return addr;
	++*sg;
	return sg_dma_address(*sg);
}

/* A buffer whose segments do not meet at page boundaries never gets here. */
static int describe_prps(struct device *dev, struct ngpoll_scatter *scatter, u32 len,
			 struct nvme_common_command *sqe)
{
	struct scatterlist *sg = scatter->sg;
	dma_addr_t addr = sg_dma_address(sg);
	unsigned int i, left = ((addr & (NGPOLL_PAGE_SIZE - 1)) + len - 1) >> NGPOLL_PAGE_SHIFT;
	/* See ngpoll_min_list_capacity(). A bounced list must have its page to itself too. */
	bool list_owns_page = scatter->capacity >= NGPOLL_MAX_SGL_DESCRIPTORS;
	__le64 *list = scatter->list;
	int ret;

	sqe->dptr.prp1 = cpu_to_le64(addr);
	if (left <= 1) {
		if (left)
			sqe->dptr.prp2 = cpu_to_le64(next_prp(&sg, addr));
		return 0;
	}

	/* The links contain the list's DMA address, so the list is mapped before it is written. */
	ret = map_list(dev, scatter,
		       max(prp_list_len(left), list_owns_page ? NGPOLL_PAGE_SIZE : 0));
	if (ret)
		return ret;
	dma_sync_single_for_cpu(dev, scatter->list_addr, scatter->list_len, DMA_TO_DEVICE);
	for (i = 0; left; i++) {
		if ((i + 1) % PRPS_PER_PAGE == 0 && left > 1) {
			list[i] = cpu_to_le64(scatter->list_addr + (i + 1) * sizeof(*list));
			continue;
		}
		addr = next_prp(&sg, addr);
		list[i] = cpu_to_le64(addr);
		left--;
	}
	dma_sync_single_for_device(dev, scatter->list_addr, scatter->list_len, DMA_TO_DEVICE);
	sqe->dptr.prp2 = cpu_to_le64(scatter->list_addr);
	return 0;
}

/* Returns how many segments the device sees, or 0. */
static int map_segments(struct device *dev, struct ngpoll_scatter *scatter,
			enum dma_data_direction dir)
{
	if (scatter->premapped)
		return scatter->nr_segments;
	return dma_map_sg_attrs(dev, scatter->sg, scatter->nr_segments, dir, DMA_ATTR_NO_WARN);
}

static void unmap_segments(struct device *dev, struct ngpoll_scatter *scatter,
			   enum dma_data_direction dir)
{
	if (!scatter->premapped)
		dma_unmap_sg(dev, scatter->sg, scatter->nr_segments, dir);
}

static void unmap_data(struct device *dev, const struct ngpoll_mapping *map)
{
	struct ngpoll_scatter *scatter = map->scatter;

	if (scatter->list_len)
		dma_unmap_single(dev, scatter->list_addr, scatter->list_len, DMA_TO_DEVICE);
	if (map->source == NGPOLL_OWN_MAPPING)
		unmap_segments(dev, scatter, map->dir);
}

/* Metadata is always one segment. */
static int map_metadata(struct device *dev, const struct ngpoll_mapping *map,
			struct nvme_common_command *sqe)
{
	if (!map_segments(dev, map->scatter->metadata, map->dir))
		return -ENOMEM;
	sqe->metadata = cpu_to_le64(sg_dma_address(map->scatter->metadata->sg));
	return 0;
}

static bool suits_sgl(const struct ngpoll_scatter *scatter, int nr_mapped, u32 len)
{
	if (scatter->prefers_prps && nr_mapped > 1 && len < nr_mapped * SHORT_SEGMENT)
		return false;
	return !scatter->prps_only && nr_mapped <= NGPOLL_MAX_SGL_DESCRIPTORS;
}

/* Unless map->source is NGPOLL_OWN_MAPPING, the first segment has the address of all the data. */
int ngpoll_dma_map_scatter(struct device *dev, struct ngpoll_mapping *map, u32 len,
			   struct nvme_common_command *sqe, bool sgl)
{
	struct ngpoll_scatter *scatter = map->scatter;
	int ret, nr_mapped = 1;

	if (map->source == NGPOLL_OWN_MAPPING)
		nr_mapped = map_segments(dev, scatter, map->dir);
	if (!nr_mapped)
		return -ENOMEM;

	scatter->list_len = 0;
	if (sgl && suits_sgl(scatter, nr_mapped, len))
		ret = describe_sgl(dev, scatter, nr_mapped, sqe);
	else
		ret = describe_prps(dev, scatter, len, sqe);
	if (!ret && scatter->metadata)
		ret = map_metadata(dev, map, sqe);
	if (ret)
		unmap_data(dev, map);
	else
		map->len = len;
	return ret;
}

void ngpoll_dma_unmap_scatter(struct device *dev, const struct ngpoll_mapping *map)
{
	if (map->scatter->metadata)
		unmap_segments(dev, map->scatter->metadata, map->dir);
	unmap_data(dev, map);
}
