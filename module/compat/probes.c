// SPDX-License-Identifier: GPL-2.0
/* Never linked. probe.sh compiles it once as it is, and once with each PROBE_ name defined. */
#include <linux/dma-mapping.h>
#include <linux/io_uring/cmd.h>
#include <linux/iommu-dma.h>

#ifndef CONFIG_IO_URING
#error io_uring is configured out
#endif

static __maybe_unused void probe(struct io_uring_cmd *cmd, struct device *dev)
{
	use_dma_iommu(dev);

#ifdef PROBE_DMA_NEED_UNMAP
	dma_need_unmap(dev);
#endif
#ifdef PROBE_URING_DONE32
	io_uring_cmd_done32(cmd, 0, 0, 0);
#endif
#ifdef PROBE_URING_FROM_TW
	io_uring_cmd_from_tw((struct io_tw_req) {});
#endif
#ifdef PROBE_URING_IMPORT_TAKES_FLAGS
	io_uring_cmd_import_fixed(0, 0, 0, NULL, cmd, 0);
#endif
#ifdef PROBE_URING_IMPORT_FIXED_VEC
	io_uring_cmd_import_fixed_vec(cmd, NULL, 0, 0, NULL, 0);
#endif
}
