// SPDX-License-Identifier: GPL-2.0
/* Never linked. probe.sh compiles it once as it is, and once with each PROBE_ name defined. */
#include <linux/blk-integrity.h>
#include <linux/blk-mq.h>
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
#ifdef PROBE_URING_POLL_LIST
	INIT_LIST_HEAD(&cmd_to_io_kiocb(cmd)->iopoll_node);
#endif
}

#define has_type(member, type)	static_assert(__same_type(member, type))

static __maybe_unused void probe_block(struct request *rq, struct queue_limits *lim,
				       struct blk_mq_ops *ops, struct gendisk *disk)
{
#ifdef PROBE_SHOULD_MERGE
	rq->q->tag_set->flags = BLK_MQ_F_SHOULD_MERGE;
#endif
#ifdef PROBE_FREEZE_FLAGS
	blk_mq_unfreeze_queue(rq->q, 0);
#endif
#ifdef PROBE_MAP_SG_WITHOUT_QUEUE
	blk_rq_map_sg(rq, NULL);
#endif
#ifdef PROBE_HW_ZONE_APPEND
	lim->max_hw_zone_append_sectors = 0;
#endif
#ifdef PROBE_RQ_LIST
	rq_list_init(NULL);
#endif
#ifdef PROBE_SIGNED_REQUEST_NODE
	has_type(*ops->init_request, int (struct blk_mq_tag_set *, struct request *, u32, int));
#endif
#ifdef PROBE_GETGEO_DISK
	has_type(*disk->fops->getgeo, int (struct gendisk *, struct hd_geometry *));
#endif
#ifdef PROBE_DISK_REPORT_ZONE
	disk_report_zone(disk, NULL, 0, NULL);
#endif
#ifdef PROBE_PI_TUPLE_SIZE
	lim->integrity.pi_tuple_size = 0;
#endif
#ifdef PROBE_SPLIT_INTERVAL
	lim->integrity.flags = BLK_SPLIT_INTERVAL_CAPABLE;
#endif
#ifdef PROBE_BIP_CHECKS
	bio_integrity_flagged(rq->bio, BIP_CHECK_APPTAG);
#endif
}
