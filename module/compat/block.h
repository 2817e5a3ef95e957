/* SPDX-License-Identifier: GPL-2.0 */
/* The block layer's interfaces that differ between the supported kernels. */
#ifndef NGPOLL_COMPAT_BLOCK_H
#define NGPOLL_COMPAT_BLOCK_H

#include <linux/blk-integrity.h>
#include <linux/blk-mq.h>
#include <linux/t10-pi.h>

#include "probes.h"

#ifndef HAVE_SHOULD_MERGE
#define BLK_MQ_F_SHOULD_MERGE	0
#endif

#ifndef HAVE_FREEZE_FLAGS
#define blk_mq_freeze_queue(q)		({ blk_mq_freeze_queue(q); memalloc_noio_save(); })
#define blk_mq_unfreeze_queue(q, flags) \
	({ memalloc_noio_restore(flags); blk_mq_unfreeze_queue(q); })
#endif

#ifndef HAVE_MAP_SG_WITHOUT_QUEUE
#define blk_rq_map_sg(rq, sg)	blk_rq_map_sg((rq)->q, rq, sg)
#endif

#ifndef HAVE_HW_ZONE_APPEND
#define max_hw_zone_append_sectors	max_zone_append_sectors
#endif

#ifndef HAVE_SPLIT_INTERVAL
#define BLK_SPLIT_INTERVAL_CAPABLE	0
#endif

#ifndef HAVE_ATOMIC_FEATURE
#define BLK_FEAT_ATOMIC_WRITES	0
#endif

#ifdef HAVE_RQ_LIST
#define REQUEST_LIST	struct rq_list
#else
#define REQUEST_LIST	typeof(struct request *)
#endif

#ifdef HAVE_SIGNED_REQUEST_NODE
#define INIT_REQUEST_NODE	int
#else
#define INIT_REQUEST_NODE	unsigned int
#endif

#ifdef HAVE_GETGEO_DISK
#define GETGEO_DEVICE		struct gendisk
#define getgeo_disk(device)	(device)
#else
#define GETGEO_DEVICE		struct block_device
#define getgeo_disk(device)	((device)->bd_disk)
#endif

/* report_one_zone() is for a function whose parameters end with ZONE_REPORTER args. */
#ifdef HAVE_DISK_REPORT_ZONE
#define ZONE_REPORTER				struct blk_report_zones_args *
#define report_one_zone(disk, zone, index)	disk_report_zone(disk, zone, index, args)
#else
#define ZONE_REPORTER				report_zones_cb callback, void *
#define report_one_zone(disk, zone, index)	({ (void)(disk); callback(zone, index, args); })
#endif

static inline void blk_integrity_set_sizes(struct blk_integrity *bi, u8 metadata, u8 protection)
{
#ifdef HAVE_PI_TUPLE_SIZE
	bi->metadata_size = metadata;
	bi->pi_tuple_size = protection;
#else
	bi->tuple_size = metadata;
#endif
}

struct blk_integrity_checks {
	bool guard, reference, application;
	u16 application_tag;
};

/* For a request with metadata. Newer kernels let its sender choose. */
static inline struct blk_integrity_checks blk_rq_integrity_checks(struct request *rq)
{
#ifdef HAVE_BIP_CHECKS
	return (struct blk_integrity_checks) {
		.guard = bio_integrity_flagged(rq->bio, BIP_CHECK_GUARD),
		.reference = bio_integrity_flagged(rq->bio, BIP_CHECK_REFTAG),
		.application = bio_integrity_flagged(rq->bio, BIP_CHECK_APPTAG),
		.application_tag = bio_integrity(rq->bio)->app_tag,
	};
#else
	return (struct blk_integrity_checks) { .guard = true, .reference = true };
#endif
}

#endif
