/* SPDX-License-Identifier: GPL-2.0 */
/* What the driver needs and some supported kernel lacks, under the name that newer ones give it. */
#ifndef NGPOLL_COMPAT_H
#define NGPOLL_COMPAT_H

#include <linux/dma-map-ops.h>
#include <linux/iommu-dma.h>

/* False if a mapping is only an address computation, and leaves nothing to undo. */
static inline bool dma_need_unmap(struct device *dev)
{
	return get_dma_ops(dev) || use_dma_iommu(dev) || dma_dev_need_sync(dev);
}

#endif
