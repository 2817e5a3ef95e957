// SPDX-License-Identifier: GPL-2.0
/* Finding the controller's namespaces, and keeping their formats current. */
#include <linux/slab.h>

#include "policy.h"

#define IDS_PER_LIST	(NVME_IDENTIFY_DATA_SIZE / sizeof(__le32))
/* Or a drive that lies could keep a scan going for days. */
#define MAX_NAMESPACES	4096

static void release(struct device *dev)
{
	struct ngpoll_ns *ns = container_of(dev, struct ngpoll_ns, dev);

	put_device(&ns->ctrl->dev);
	kfree(ns->disk);
	kfree(ns);
}

static void update(struct ngpoll_ns *ns, const struct ngpoll_ns_info *info, void *buffer)
{
	/* A drive may refuse the log for a while, as during a sanitize. The old answers hold. */
	if (info->format.csi == NVME_CSI_NVM)
		ngpoll_policy_learn(ns, ns->ctrl->effects);
	else if (!ngpoll_identify_effects(ns->ctrl, info->format.csi, buffer))
		ngpoll_policy_learn(ns, buffer);
	WRITE_ONCE(ns->format.word, info->format.word);
	WRITE_ONCE(ns->blocks, info->blocks);
	memcpy(&ns->layout, &info->layout, sizeof(ns->layout));
}

static int add(struct ngpoll_ctrl *ctrl, u32 nsid, const struct ngpoll_ns_info *info, void *buffer)
{
	struct ngpoll_ns *ns = kzalloc_node(sizeof(*ns), GFP_KERNEL, dev_to_node(&ctrl->pdev->dev));
	int ret;

	if (!ns)
		return -ENOMEM;
	ns->ctrl = ctrl;
	ns->nsid = nsid;
	ns->ids = info->ids;
	INIT_LIST_HEAD(&ns->published);
	update(ns, info, buffer);
	device_initialize(&ns->dev);
	ns->dev.parent = get_device(&ctrl->dev);
	ns->dev.release = release;
	dev_set_drvdata(&ns->dev, ns);

	ret = ngpoll_csi_has_blocks(ns->format.csi) ? ngpoll_disk_alloc(ns) : 0;
	if (ret)
		put_device(&ns->dev);
	else
		list_add_tail(&ns->node, &ctrl->namespaces);
	return ret;
}

static void refuse_io(struct ngpoll_ns *ns)
{
	union ngpoll_format removed = ns->format;

	removed.flags |= NGPOLL_FORMAT_REMOVED;
	WRITE_ONCE(ns->format.word, removed.word);
}

static void remove(struct ngpoll_ns *ns)
{
	refuse_io(ns);
	list_del(&ns->node);
	put_device(&ns->dev);
}

static void remove_list(struct list_head *list)
{
	struct ngpoll_ns *ns, *next;

	list_for_each_entry_safe(ns, next, list, node)
		remove(ns);
}

static struct ngpoll_ns *find(struct list_head *list, u32 nsid)
{
	struct ngpoll_ns *ns;

	list_for_each_entry(ns, list, node)
		if (ns->nsid == nsid)
			return ns;
	return NULL;
}

/* If @nsid is active, put it on the controller's list, taking it from @old if it is there. */
static int scan_one(struct ngpoll_ctrl *ctrl, u32 nsid, struct list_head *old, void *buffer)
{
	struct ngpoll_ns *ns = find(old, nsid);
	struct ngpoll_ns_info info;
	int ret;

	ret = ngpoll_identify_ns(ctrl, nsid, &info, buffer);
	if (ret == -ENOENT)
		return 0;
	if (!ns)
		return ret ?: add(ctrl, nsid, &info, buffer);

	/* An open file must never come to mean somebody else's new namespace. */
	if (!ret && (memcmp(&ns->ids, &info.ids, sizeof(info.ids)) ||
		     ns->format.csi != info.format.csi)) {
		remove(ns);
		return add(ctrl, nsid, &info, buffer);
	}
	if (ret && ret != -EINTR)
		refuse_io(ns);
	else if (!ret)
		update(ns, &info, buffer);
	list_move_tail(&ns->node, &ctrl->namespaces);
	return ret;
}

/* Fill @list with the active IDs above @after. A controller without the list has them all. */
static int list_ids(struct ngpoll_ctrl *ctrl, u32 after, __le32 *list)
{
	u32 i, highest = min_t(u32, le32_to_cpu(ctrl->id->nn), IDS_PER_LIST);
	int ret;

	if (ctrl->version >= NVME_VS(1, 1, 0)) {
		ret = ngpoll_identify(ctrl, NVME_ID_CNS_NS_ACTIVE_LIST, after, 0, list);
		if (ret <= 0)
			return ret;
		if (!(ret & NVME_STATUS_DNR))
			return -EIO;
	}
	for (i = 0; i < IDS_PER_LIST; i++)
		list[i] = cpu_to_le32(after + i < highest ? after + i + 1 : 0);
	return 0;
}

/* Empties @old, unless the list of namespaces cannot be read to its end. */
static int scan_all(struct ngpoll_ctrl *ctrl, struct list_head *old)
{
	__le32 *list __free(kfree) = kzalloc(NVME_IDENTIFY_DATA_SIZE, GFP_KERNEL);
	void *buffer __free(kfree) = kzalloc(NVME_IDENTIFY_DATA_SIZE, GFP_KERNEL);
	int ret, failure = 0;
	u32 i, last = 0, seen = 0;

	if (!list || !buffer)
		return -ENOMEM;
	if (!ngpoll_identify_effects(ctrl, NVME_CSI_NVM, buffer))
		memcpy(ctrl->effects, buffer, sizeof(*ctrl->effects));
	ret = ngpoll_layout_read_dataless(ctrl, buffer);
	if (ret)
		return ret;

	while (!(ret = list_ids(ctrl, last, list))) {
		for (i = 0; i < IDS_PER_LIST; i++) {
			u32 nsid = le32_to_cpu(list[i]);

			/* The list ascends and ends with 0. */
			if (nsid <= last || nsid == NVME_NSID_ALL) {
				remove_list(old);
				return failure;
			}
			ret = ++seen > MAX_NAMESPACES ? -E2BIG : scan_one(ctrl, nsid, old, buffer);
			if (ret == -EINTR || ret == -E2BIG)
				return ret;
			failure = ret ?: failure;
			last = nsid;
		}
	}
	return ret;
}

void ngpoll_ns_scan(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_ns *ns;
	LIST_HEAD(old);
	int ret;

	lockdep_assert_held(&ctrl->scan_lock);
	list_splice_init(&ctrl->namespaces, &old);
	WRITE_ONCE(ctrl->scanning, true);
	ret = scan_all(ctrl, &old);
	WRITE_ONCE(ctrl->scanning, false);
	/* A reset has come between. It keeps I/O paused until it has made a scan of its own. */
	if (!ret || ret == -EINTR) {
		list_splice_tail(&old, &ctrl->namespaces);
		return;
	}

	/* Their formats may have changed, so they take no I/O. A later scan can bring them back. */
	list_for_each_entry(ns, &old, node)
		refuse_io(ns);
	list_splice_tail(&old, &ctrl->namespaces);
	if (READ_ONCE(ctrl->state) == NGPOLL_CTRL_LIVE)
		dev_warn(&ctrl->dev, "not every namespace could be identified (%pe); try \"nvme ns-rescan\"\n",
			 ERR_PTR(ret));
}

/* The namespace that I/O on the controller's own node means. The caller puts its device. */
struct ngpoll_ns *ngpoll_ns_get_only(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_ns *ns;

	if (mutex_lock_killable(&ctrl->scan_lock))
		return ERR_PTR(-EINTR);
	if (list_is_singular(&ctrl->namespaces)) {
		ns = list_first_entry(&ctrl->namespaces, struct ngpoll_ns, node);
		get_device(&ns->dev);
	} else {
		ns = ERR_PTR(list_empty(&ctrl->namespaces) ? -ENOTTY : -EINVAL);
	}
	mutex_unlock(&ctrl->scan_lock);
	return ns;
}

void ngpoll_ns_remove_all(struct ngpoll_ctrl *ctrl)
{
	guard(mutex)(&ctrl->scan_lock);
	remove_list(&ctrl->namespaces);
}
