// SPDX-License-Identifier: GPL-2.0
/*
 * Kernel feature probes, never linked. probe.sh compiles this file once as it is, and once with
 * each PROBE_ name defined. A probe has a WITHOUT_ part if its fallback would still compile after
 * the interface changed. Any other fallback uses the older form, and so fails the build.
 */
#include <linux/blk-integrity.h>
#include <linux/blk-mq.h>
#include <linux/dma-mapping.h>
#include <linux/fs_struct.h>
#include <linux/io_uring/cmd.h>
#include <linux/iommu-dma.h>

#ifndef CONFIG_IO_URING
#error io_uring is configured out
#endif

#define has_type(member, type)	static_assert(__same_type(member, type))
/* Compiles only if no header has declared @name. */
#define lacks(name)		static_assert(sizeof(enum { name }))

#ifdef PROBE_DMA_NEED_UNMAP
has_type(dma_need_unmap, bool (struct device *));
#elif defined(WITHOUT_DMA_NEED_UNMAP)
lacks(dma_need_unmap);
#endif
#ifdef PROBE_URING_IMPORT_FIXED_VEC
has_type(io_uring_cmd_import_fixed_vec(NULL, NULL, 0, 0, NULL, 0), int);
#elif defined(WITHOUT_URING_IMPORT_FIXED_VEC)
lacks(io_uring_cmd_import_fixed_vec);
#endif
#ifdef PROBE_SPLIT_INTERVAL
static_assert(BLK_SPLIT_INTERVAL_CAPABLE);
#elif defined(WITHOUT_SPLIT_INTERVAL)
lacks(BLK_SPLIT_INTERVAL_CAPABLE);
#endif
#ifdef PROBE_ATOMIC_FEATURE
has_type(BLK_FEAT_ATOMIC_WRITES, blk_features_t);
#elif defined(WITHOUT_ATOMIC_FEATURE)
#ifdef BLK_FEAT_ATOMIC_WRITES
#error it has another type
#endif
#endif
#ifdef PROBE_INIT_FS
has_type(userspace_init_fs, struct fs_struct *);
#elif defined(WITHOUT_INIT_FS)
lacks(userspace_init_fs);
#endif
#ifdef PROBE_BIP_CHECKS
has_type(bio_integrity_flagged(NULL, BIP_CHECK_APPTAG), bool);
#elif defined(WITHOUT_BIP_CHECKS)
lacks(BIP_CHECK_APPTAG);
#endif

static __maybe_unused void probe(struct io_uring_cmd *cmd, struct device *dev)
{
	use_dma_iommu(dev);

#ifdef PROBE_URING_DONE32
	io_uring_cmd_done32(cmd, 0, 0, 0);
#endif
#ifdef PROBE_URING_FROM_TW
	io_uring_cmd_from_tw((struct io_tw_req) {});
#endif
#ifdef PROBE_URING_IMPORT_TAKES_FLAGS
	io_uring_cmd_import_fixed(0, 0, 0, NULL, cmd, 0);
#endif
#ifdef PROBE_URING_POLL_LIST
	INIT_LIST_HEAD(&cmd_to_io_kiocb(cmd)->iopoll_node);
#elif defined(WITHOUT_URING_POLL_LIST)
	has_type(cmd_to_io_kiocb(cmd)->ctx->iopoll_list, struct io_wq_work_list);
#endif
}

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
}
