// SPDX-License-Identifier: GPL-2.0
/* Finding the controller's namespaces, and keeping their formats current. */
#include <linux/slab.h>

#include "ngpoll.h"

#define IDS_PER_LIST	(NVME_IDENTIFY_DATA_SIZE / sizeof(__le32))
#define MIN_LBA_SHIFT	9
#define MAX_LBA_SHIFT	31
#define SHORT_PI_SIZE	8

/* Returns the namespace's command set, or a negative errno. */
static int find_command_set(struct ngpoll_ctrl *ctrl, u32 nsid, u8 *buffer)
{
	const struct nvme_ns_id_desc *desc;
	size_t pos;

	if ((ctrl->cc & NVME_CC_CSS_MASK) != NVME_CC_CSS_CSI)
		return NVME_CSI_NVM;
	if (ngpoll_identify(ctrl, NVME_ID_CNS_NS_DESC_LIST, nsid, 0, buffer))
		return -EIO;
	for (pos = 0; pos + sizeof(*desc) < NVME_IDENTIFY_DATA_SIZE;
	     pos += sizeof(*desc) + desc->nidl) {
		desc = (const void *)&buffer[pos];
		if (!desc->nidl)
			break;
		if (desc->nidt == NVME_NIDT_CSI)
			return buffer[pos + sizeof(*desc)];
	}
	return NVME_CSI_NVM;
}

static union ngpoll_format parse_format(const struct nvme_id_ns *id, u8 csi)
{
	const struct nvme_lbaf *lbaf = &id->lbaf[nvme_lbaf_index(id->flbas)];
	union ngpoll_format format = { .word = 0 };

	format.csi = csi;
	if ((csi != NVME_CSI_NVM && csi != NVME_CSI_ZNS) ||
	    lbaf->ds < MIN_LBA_SHIFT || lbaf->ds > MAX_LBA_SHIFT)
		return format;

	format.flags = NGPOLL_FORMAT_BLOCKS;
	format.lba_shift = lbaf->ds;
	format.metadata_size = le16_to_cpu(lbaf->ms);
	if (!format.metadata_size)
		return format;
	format.flags |= NGPOLL_FORMAT_METADATA;
	if (id->flbas & NVME_NS_FLBAS_META_EXT)
		format.flags |= NGPOLL_FORMAT_EXTENDED;
	/* Taking the longer kinds for the short one errs on the side of asking for a buffer. */
	if (id->dps & NVME_NS_DPS_PI_MASK)
		format.pi_size = SHORT_PI_SIZE;
	return format;
}

static void release(struct device *dev)
{
	struct ngpoll_ns *ns = container_of(dev, struct ngpoll_ns, dev);

	put_device(&ns->ctrl->dev);
	kfree(ns);
}

static struct ngpoll_ns *add(struct ngpoll_ctrl *ctrl, u32 nsid, union ngpoll_format format,
			     u64 blocks)
{
	struct ngpoll_ns *ns = kzalloc_node(sizeof(*ns), GFP_KERNEL, dev_to_node(&ctrl->pdev->dev));
	int ret = -ENOMEM;

	if (ns) {
		ns->ctrl = ctrl;
		ns->nsid = nsid;
		ns->format = format;
		ns->blocks = blocks;
		INIT_LIST_HEAD(&ns->node);
		device_initialize(&ns->dev);
		ns->dev.parent = get_device(&ctrl->dev);
		ns->dev.release = release;
		ret = ngpoll_ns_node_add(ns);
		if (!ret)
			return ns;
		put_device(&ns->dev);
	}
	dev_warn(&ctrl->dev, "namespace %u: cannot add its node (%d)\n", nsid, ret);
	return NULL;
}

static void remove_list(struct list_head *list)
{
	struct ngpoll_ns *ns, *next;

	list_for_each_entry_safe(ns, next, list, node) {
		union ngpoll_format removed = ns->format;

		removed.flags |= NGPOLL_FORMAT_REMOVED;
		WRITE_ONCE(ns->format.word, removed.word);
		list_del(&ns->node);
		ngpoll_ns_node_del(ns);
		put_device(&ns->dev);
	}
}

/* If @nsid is active, put it on the controller's list, taking it from @old if it is there. */
static void scan_one(struct ngpoll_ctrl *ctrl, u32 nsid, struct list_head *old, void *buffer)
{
	int csi = find_command_set(ctrl, nsid, buffer);
	const struct nvme_id_ns *id = buffer;
	union ngpoll_format format;
	struct ngpoll_ns *ns;

	if (csi < 0 || ngpoll_identify(ctrl, NVME_ID_CNS_NS, nsid, 0, buffer)) {
		dev_warn(&ctrl->dev, "namespace %u: Identify failed, so it gets no node\n", nsid);
		return;
	}
	if (!id->ncap)
		return;
	format = parse_format(id, csi);

	list_for_each_entry(ns, old, node) {
		if (ns->nsid == nsid) {
			WRITE_ONCE(ns->format.word, format.word);
			WRITE_ONCE(ns->blocks, le64_to_cpu(id->nsze));
			list_move_tail(&ns->node, &ctrl->namespaces);
			return;
		}
	}
	ns = add(ctrl, nsid, format, le64_to_cpu(id->nsze));
	if (ns)
		list_add_tail(&ns->node, &ctrl->namespaces);
}

/* Fill @list with the active IDs above @after. A controller without the list has them all. */
static void list_ids(struct ngpoll_ctrl *ctrl, u32 after, __le32 *list)
{
	u32 i, highest = min_t(u32, le32_to_cpu(ctrl->id->nn), IDS_PER_LIST);

	if (ctrl->version >= NVME_VS(1, 1, 0) &&
	    ngpoll_identify(ctrl, NVME_ID_CNS_NS_ACTIVE_LIST, after, 0, list) <= 0)
		return;
	for (i = 0; i < IDS_PER_LIST; i++)
		list[i] = cpu_to_le32(after + i < highest ? after + i + 1 : 0);
}

static void scan_all(struct ngpoll_ctrl *ctrl, struct list_head *old)
{
	__le32 *list __free(kfree) = kzalloc(NVME_IDENTIFY_DATA_SIZE, GFP_KERNEL);
	void *buffer __free(kfree) = kzalloc(NVME_IDENTIFY_DATA_SIZE, GFP_KERNEL);
	u32 i, last = 0;

	while (list && buffer) {
		list_ids(ctrl, last, list);
		for (i = 0; i < IDS_PER_LIST; i++) {
			u32 nsid = le32_to_cpu(list[i]);

			/* The list ascends and ends with 0. */
			if (nsid <= last || READ_ONCE(ctrl->state) != NGPOLL_CTRL_LIVE)
				return;
			scan_one(ctrl, nsid, old, buffer);
			last = nsid;
		}
	}
}

/* A namespace that cannot be identified is removed: its old format may no longer be safe. */
void ngpoll_ns_scan(struct ngpoll_ctrl *ctrl)
{
	LIST_HEAD(old);

	lockdep_assert_held(&ctrl->scan_lock);
	list_splice_init(&ctrl->namespaces, &old);
	scan_all(ctrl, &old);
	remove_list(&old);
}

void ngpoll_ns_remove_all(struct ngpoll_ctrl *ctrl)
{
	guard(mutex)(&ctrl->scan_lock);
	remove_list(&ctrl->namespaces);
}
