// SPDX-License-Identifier: GPL-2.0
/*
 * Claims, by which a program that writes keeps mounts and other programs' claims off a namespace.
 * Several controllers may lead to one namespace, each with a disk, and a claim opens all of them.
 * A partition's claim opens only that partition of each.
 */
#include <linux/slab.h>

#include "block/internal.h"
#include "compat/private.h"

struct ngpoll_claim {
	struct list_head node;
	const struct ngpoll_ns *ns;	/* the file keeps it and @partition alive */
	struct block_device *partition;	/* NULL for the whole namespace */
	u64 key;
	const struct task_struct *maker;	/* set while this task opens the disks */
	unsigned int nr_disks;
	struct claimed_disk {
		const void *identity;	/* the struct ngpoll_disk, which may have been freed */
		dev_t devt;
		struct file *file;
	} disks[];
};

/* Covers both lists and each file's claim. Nests inside a disk's open_mutex. */
static DEFINE_MUTEX(lock);
static LIST_HEAD(claims);
static LIST_HEAD(disks);

static bool is_same_namespace(const struct ngpoll_ns *a, const struct ngpoll_ns *b)
{
	const struct nvme_id_ctrl *ours = a->ctrl->id, *theirs = b->ctrl->id;

	/* Some unrelated drives have the same namespace IDs and serial number, so check CMIC. */
	return a == b || (ours->cmic & theirs->cmic & NVME_CTRL_CMIC_MULTI_CTRL &&
			  a->nsid == b->nsid && !memcmp(&a->ids, &b->ids, sizeof(a->ids)) &&
			  !memcmp(ours->sn, theirs->sn, sizeof(ours->sn)));
}

/* Nothing can be written through a controller that has gone. */
static bool covers(const struct ngpoll_claim *claim, const struct ngpoll_ns *ns)
{
	return !ngpoll_ctrl_is_ending(claim->ns->ctrl) && is_same_namespace(claim->ns, ns);
}

/* Of two partitions on disks of one namespace. NULL is the whole namespace. */
static bool overlap(struct block_device *a, struct block_device *b)
{
	return !a || !b || (get_start_sect(a) < get_start_sect(b) + bdev_nr_sectors(b) &&
			    get_start_sect(b) < get_start_sect(a) + bdev_nr_sectors(a));
}

/* Which of @disk's block devices a claim by @file opens. */
static dev_t device_to_open(const struct ngpoll_disk *disk, const struct ngpoll_file *file)
{
	return file->partition ? disk_partition_at(disk->gendisk, get_start_sect(file->partition)) :
				 disk_devt(disk->gendisk);
}

/* For a disk that has just been added. */
void ngpoll_claims_add_disk(struct ngpoll_disk *disk)
{
	guard(mutex)(&lock);
	list_add_tail(&disk->claimable, &disks);
}

void ngpoll_claims_del_disk(struct ngpoll_disk *disk)
{
	guard(mutex)(&lock);
	list_del(&disk->claimable);
}

/*
 * May this task open @ns's disk exclusively? A claim has not opened disks added after it. The block
 * layer does not say which partition is being opened, so a partition's claim does not count.
 */
bool ngpoll_claims_admit(const struct ngpoll_ns *ns)
{
	const struct ngpoll_claim *claim;
	bool claimed = false;

	guard(mutex)(&lock);
	list_for_each_entry(claim, &claims, node) {
		if (claim->maker == current)
			return true;
		claimed |= covers(claim, ns) && !claim->partition;
	}
	return !claimed;
}

/* Enter a claim that lists the disks to open. Returns NULL if @file has made one already. */
static struct ngpoll_claim *enter(struct ngpoll_file *file, u64 key)
{
	struct ngpoll_claim *claim;
	struct ngpoll_disk *disk;
	unsigned int count = 0;

	guard(mutex)(&lock);
	if (file->claim)
		return file->claim->maker ? ERR_PTR(-EBUSY) : NULL;
	list_for_each_entry(claim, &claims, node)
		if (covers(claim, file->ns) && overlap(claim->partition, file->partition) &&
		    (!key || key != claim->key))
			return ERR_PTR(-EBUSY);

	list_for_each_entry(disk, &disks, claimable)
		count += is_same_namespace(disk->file.ns, file->ns);
	/* Reclaim could wait for I/O to a disk that is about to take the claims' lock. */
	guard(ngpoll_noio)();
	claim = kzalloc(struct_size(claim, disks, count), GFP_KERNEL_ACCOUNT);
	if (!claim)
		return ERR_PTR(-ENOMEM);
	claim->ns = file->ns;
	claim->partition = file->partition;
	claim->key = key;
	claim->maker = current;
	list_for_each_entry(disk, &disks, claimable)
		if (claim->nr_disks < count && is_same_namespace(disk->file.ns, file->ns))
			claim->disks[claim->nr_disks++] =
				(struct claimed_disk) { disk, device_to_open(disk, file) };
	list_add_tail(&claim->node, &claims);
	file->claim = claim;
	return claim;
}

/* All claims use one block-layer holder, since enter() has already refused those that conflict. */
static int open_exclusively(struct claimed_disk *disk)
{
	struct file *file = bdev_file_open_by_dev(disk->devt, BLK_OPEN_READ, &claims, NULL);

	/* The disk may have been deleted meanwhile, and its number given to another. */
	if (IS_ERR(file))
		return file == ERR_PTR(-ENXIO) ? 0 : PTR_ERR(file);
	if (file_bdev(file)->bd_disk->private_data == disk->identity)
		disk->file = file;
	else
		bdev_fput(file);
	return 0;
}

/* Claim the file's namespace or partition until its close. Claims with one nonzero @key coexist. */
int ngpoll_claim(struct ngpoll_file *file, u64 key)
{
	struct ngpoll_claim *claim;
	unsigned int i;

	if (!(file->access & NGPOLL_ACCESS_WRITE))
		return -EBADF;
	if (ngpoll_scan_await_nodes(file->ctrl))
		return -EINTR;
	claim = enter(file, key);
	if (IS_ERR_OR_NULL(claim))
		return PTR_ERR_OR_ZERO(claim);

	for (i = 0; i < claim->nr_disks; i++) {
		int ret = open_exclusively(&claim->disks[i]);

		if (ret) {
			ngpoll_claim_end(file);
			return ret;
		}
	}
	guard(mutex)(&lock);
	claim->maker = NULL;
	return 0;
}

void ngpoll_claim_end(struct ngpoll_file *file)
{
	struct ngpoll_claim *claim = file->claim;
	unsigned int i;

	if (!claim)
		return;
	for (i = 0; i < claim->nr_disks; i++)
		if (claim->disks[i].file)
			bdev_fput(claim->disks[i].file);
	guard(mutex)(&lock);
	list_del(&claim->node);
	file->claim = NULL;
	kfree(claim);
}
