// SPDX-License-Identifier: GPL-2.0
/* DMA-mapping long-lived buffers, once for each controller that uses them. */
#include <linux/dma-mapping.h>
#include <linux/slab.h>

#include "base/types.h"
#include "cmd/premapped.h"
#include "uapi/ngpoll.h"

/* Returns the offsets at which the DMA addresses are not contiguous, ORed together. */
static u32 find_seams(const struct ngpoll_premapped *buf)
{
	dma_addr_t expected = sg_dma_address(buf->table.sgl);
	u32 offset = 0, seams = 0;
	struct scatterlist *sg;
	int i;

	for_each_sgtable_dma_sg(&buf->table, sg, i) {
		if (sg_dma_address(sg) != expected)
			seams |= offset;
		expected = sg_dma_address(sg) + sg_dma_len(sg);
		offset += sg_dma_len(sg);
	}
	return seams;
}

/* The larger the granule, the smaller the table, and the more commands lie inside one. */
static int make_bases(struct ngpoll_premapped *buf)
{
	u32 granule = 0, offset = 0;
	struct scatterlist *sg;
	int i;

	buf->shift = __ffs(find_seams(buf) | NGPOLL_RING_MAX_BUFFER_BYTES);
	buf->granule = BIT(buf->shift);
	buf->bases = kvmalloc_array(((buf->len - 1) >> buf->shift) + 1, sizeof(*buf->bases),
				    GFP_KERNEL_ACCOUNT);
	if (!buf->bases)
		return -ENOMEM;
	for_each_sgtable_dma_sg(&buf->table, sg, i) {
		u32 end = min(offset + sg_dma_len(sg), buf->len);

		for (; granule << buf->shift < end; granule++)
			buf->bases[granule] = sg_dma_address(sg) - offset;
		offset += sg_dma_len(sg);
	}
	buf->mapped_len = buf->len;
	return 0;
}

static void unmap_locked(struct ngpoll_premapped *buf)
{
	lockdep_assert_held(&buf->ctrl->premap_lock);
	if (list_empty(&buf->node))
		return;
	dma_unmap_sgtable(&buf->ctrl->pdev->dev, &buf->table, DMA_BIDIRECTIONAL, 0);
	list_del_init(&buf->node);
}

static bool needs_sync(struct device *dev, const struct sg_table *table)
{
	struct scatterlist *sg;
	int i;

	for_each_sgtable_dma_sg(table, sg, i)
		if (dma_need_sync(dev, sg_dma_address(sg)))
			return true;
	return false;
}

/* Leaves the buffer pinned but unmapped if each transfer must be bounced or synced. */
static int map(struct ngpoll_premapped *buf)
{
	struct ngpoll_ctrl *ctrl = buf->ctrl;
	struct device *dev = &ctrl->pdev->dev;
	int ret;

	ret = sg_alloc_table_from_pages(&buf->table, buf->pins->pages, buf->pins->nr_pages, 0,
					PAGE_ALIGN(buf->len), GFP_KERNEL_ACCOUNT);
	if (ret)
		return ret;

	guard(mutex)(&ctrl->premap_lock);
	if (ngpoll_ctrl_is_ending(ctrl))
		return -ENODEV;
	/* Such a limit means that the kernel bounces DMA, through a small and shared pool. */
	if (dma_max_mapping_size(dev) != SIZE_MAX)
		return 0;
	if (dma_map_sgtable(dev, &buf->table, DMA_BIDIRECTIONAL, DMA_ATTR_NO_WARN))
		return -ENOMEM;
	list_add(&buf->node, &ctrl->premapped);
	if (!needs_sync(dev, &buf->table))
		return make_bases(buf);
	unmap_locked(buf);
	return 0;
}

static void free_mapping(struct ngpoll_premapped *buf)
{
	scoped_guard(mutex, &buf->ctrl->premap_lock)
		unmap_locked(buf);
	sg_free_table(&buf->table);
	kvfree(buf->bases);
	kfree(buf);
}

/* Get a reference on @ctrl's mapping of @pins, which is made if there is none. */
struct ngpoll_premapped *ngpoll_premapped_get(struct ngpoll_ctrl *ctrl, struct ngpoll_pins *pins)
{
	struct ngpoll_premapped *buf;
	int ret;

	if (ngpoll_ctrl_is_ending(ctrl))
		return ERR_PTR(-ENODEV);
	guard(mutex)(&pins->lock);
	list_for_each_entry(buf, &pins->mappings, sibling) {
		if (buf->ctrl == ctrl) {
			buf->users++;
			return buf;
		}
	}

	buf = kzalloc(sizeof(*buf), GFP_KERNEL_ACCOUNT);
	if (!buf)
		return ERR_PTR(-ENOMEM);
	buf->ctrl = ctrl;
	buf->pins = pins;
	buf->len = pins->len;
	buf->users = 1;
	INIT_LIST_HEAD(&buf->node);
	ret = map(buf);
	if (ret) {
		free_mapping(buf);
		return ERR_PTR(ret);
	}
	kref_get(&pins->kref);
	list_add(&buf->sibling, &pins->mappings);
	return buf;
}

/* As ngpoll_premapped_get(), but this takes over the caller's reference, or passes on an error. */
struct ngpoll_premapped *ngpoll_premapped_adopt(struct ngpoll_ctrl *ctrl, struct ngpoll_pins *pins)
{
	struct ngpoll_premapped *buf;

	if (IS_ERR(pins))
		return ERR_CAST(pins);
	buf = ngpoll_premapped_get(ctrl, pins);
	ngpoll_pins_put(pins);
	return buf;
}

/* None of the caller's commands may be using @buf. */
void ngpoll_premapped_put(struct ngpoll_premapped *buf)
{
	struct ngpoll_pins *pins = buf->pins;

	scoped_guard(mutex, &pins->lock) {
		if (--buf->users)
			return;
		list_del(&buf->sibling);
	}
	free_mapping(buf);
	ngpoll_pins_put(pins);
}

/* Unmap every buffer at removal, once the queues are dead. The pins last as long as their files. */
void ngpoll_premapped_revoke_all(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_premapped *buf, *next;

	guard(mutex)(&ctrl->premap_lock);
	list_for_each_entry_safe(buf, next, &ctrl->premapped, node)
		unmap_locked(buf);
}
