// SPDX-License-Identifier: GPL-2.0
/* One namespace: its life cycle, its format word and its pause. scan.c says when they change. */
#include <linux/slab.h>

#include "cmd/policy.h"
#include "ctrl/internal.h"

static void release(struct device *dev)
{
	struct ngpoll_ns *ns = container_of(dev, struct ngpoll_ns, dev);

	if (ns->bdev)
		put_disk(ns->bdev->bd_disk);
	put_device(&ns->ctrl->dev);
	kvfree(ns->disk);
	kfree(ns);
}

static void set_flag(struct ngpoll_ns *ns, u8 flag, bool on)
{
	u64 bit = NGPOLL_FORMAT_WORD(.flags = flag);

	lockdep_assert_held(&ns->ctrl->scan_lock);
	set_mask_bits(&ns->format.word, bit, on ? bit : 0);
}

void ngpoll_ns_set_paused(struct ngpoll_ns *ns, bool paused)
{
	set_flag(ns, NGPOLL_FORMAT_PAUSED, paused);
}

bool ngpoll_ns_must_wait(const struct ngpoll_ns *ns)
{
	return ns->in_doubt || ngpoll_nsid_covers(READ_ONCE(ns->ctrl->scan.paused_nsid), ns->nsid);
}

void ngpoll_ns_doubt(struct ngpoll_ns *ns)
{
	if (!ns->in_doubt)
		ns->give_up = jiffies + ngpoll_patience();
	ns->in_doubt = true;
	ngpoll_ns_set_paused(ns, true);
}

/* Returns -EAGAIN if reading the effects log failed transiently, and otherwise 0. */
int ngpoll_ns_update(struct ngpoll_ns *ns, const struct ngpoll_ns_info *info, void *buffer)
{
	bool has_own_log = info->format.csi != NVME_CSI_NVM;
	int ret = has_own_log ? ngpoll_identify_effects(ns->ctrl, info->format.csi, buffer) : 0;

	/* A drive may refuse the log for a while, as during a sanitize. Keep the old policy. */
	if (!ret)
		ngpoll_policy_learn(ns, has_own_log ? buffer : ns->ctrl->effects);
	set_mask_bits(&ns->format.word, ~NGPOLL_FORMAT_HOST, info->format.word);
	WRITE_ONCE(ns->blocks, info->blocks);
	memcpy(&ns->limits, &info->limits, sizeof(ns->limits));
	ns->in_doubt = false;
	return ret == -EAGAIN ? ret : 0;
}

int ngpoll_ns_add(struct ngpoll_ctrl *ctrl, u32 nsid, const struct ngpoll_ns_info *info,
		  void *buffer)
{
	struct ngpoll_ns *ns = kzalloc_node(sizeof(*ns), GFP_KERNEL, dev_to_node(&ctrl->pdev->dev));
	int ret;

	if (!ns)
		return -EAGAIN;
	ns->ctrl = ctrl;
	ns->nsid = nsid;
	ns->ids = info->ids;
	INIT_LIST_HEAD(&ns->published);
	ngpoll_ns_set_paused(ns, ngpoll_ns_must_wait(ns));
	ret = ngpoll_ns_update(ns, info, buffer);
	device_initialize(&ns->dev);
	ns->dev.parent = get_device(&ctrl->dev);
	ns->dev.release = release;
	dev_set_drvdata(&ns->dev, ns);
	list_add_tail(&ns->node, &ctrl->namespaces);
	return ret;
}

/* Fail the namespace's I/O until a later scan identifies it. */
static void refuse_io(struct ngpoll_ns *ns)
{
	set_flag(ns, NGPOLL_FORMAT_REMOVED, true);
}

/* The format may have changed, so I/O waits until give_up after -EAGAIN, and otherwise fails. */
void ngpoll_ns_not_identified(struct ngpoll_ns *ns, int err)
{
	if (err == -EAGAIN) {
		ngpoll_ns_doubt(ns);
		if (time_is_after_jiffies(ns->give_up) || ns->format.flags & NGPOLL_FORMAT_REMOVED)
			return;
		dev_warn(&ns->ctrl->dev,
			 "namespace %u is still not ready; its I/O fails until it is\n",
			 ns->nsid);
	} else {
		ns->in_doubt = false;
	}
	refuse_io(ns);
}

void ngpoll_ns_remove(struct ngpoll_ns *ns)
{
	refuse_io(ns);
	list_del(&ns->node);
	put_device(&ns->dev);
}

void ngpoll_ns_remove_list(struct list_head *list)
{
	struct ngpoll_ns *ns, *next;

	list_for_each_entry_safe(ns, next, list, node)
		ngpoll_ns_remove(ns);
}

/* The target of I/O on the controller's node: its only namespace. The caller puts ns->dev. */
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
	ngpoll_ns_remove_list(&ctrl->namespaces);
}
