// SPDX-License-Identifier: GPL-2.0
/*
 * Making the namespaces' nodes follow the scans. Adding or deleting a node can wait for I/O: a
 * disk for its requests, and any node for devtmpfs, which reclaims memory. That I/O may be waiting
 * for a scan, so a scan only records what it found, and a work item updates the nodes.
 */
#include "block/block.h"
#include "dev/dev.h"
#include "diag/diag.h"

#define RETRY_DELAY	HZ

static const struct ngpoll_disk_ops disk_ops = {
	.ioctl = ngpoll_ns_passthru_ioctl,
	.open_partition = ngpoll_partition_open,
	.groups = ngpoll_disk_groups,
};

static bool lacks_disk(const struct ngpoll_ns *ns)
{
	return !ns->disk && ngpoll_csi_has_blocks(READ_ONCE(ns->format.csi));
}

static void withdraw(struct ngpoll_ns *ns, bool gone)
{
	list_del_init(&ns->published);
	if (ns->disk)
		ngpoll_disk_remove(ns->disk, gone);
	if (device_is_registered(&ns->dev))
		ngpoll_ns_node_del(ns);
	put_device(&ns->dev);
}

/* Returns whether to try again. */
static bool publish(struct ngpoll_ns *ns)
{
	int ret = device_is_registered(&ns->dev) ? 0 : ngpoll_ns_node_add(ns);

	if (!ret && lacks_disk(ns))
		ret = -ENOMEM;
	if (!ret && ns->disk)
		ret = ngpoll_disk_follow(ns->disk);
	if (!ret)
		return false;
	if (time_is_after_jiffies(ns->ctrl->publisher.give_up))
		return true;
	dev_warn(&ns->ctrl->dev, "namespace %u lacks a node (%pe); try \"nvme ns-rescan\"\n",
		 ns->nsid, ERR_PTR(ret));
	return false;
}

static void copy_scan(struct ngpoll_ns *ns)
{
	if (list_empty(&ns->published)) {
		list_add_tail(&ns->published, &ns->ctrl->publisher.namespaces);
		get_device(&ns->dev);
	}
	ns->listed = true;
	if (lacks_disk(ns))
		ns->disk = ngpoll_disk_alloc(ns, &disk_ops);
	if (ns->disk)
		ngpoll_disk_copy_scan(ns->disk);
}

static void follow_scan(struct work_struct *work)
{
	struct ngpoll_ctrl *ctrl = container_of(work, struct ngpoll_ctrl, publisher.work.work);
	struct ngpoll_publisher *publisher = &ctrl->publisher;
	struct ngpoll_ns *ns, *next;
	unsigned long scans;
	bool again = false;

	list_for_each_entry(ns, &publisher->namespaces, published)
		ns->listed = false;
	/* Killable only so that waiting for a long format does not count as a hung task. */
	if (mutex_lock_killable(&ctrl->scan_lock))
		return;
	scans = ctrl->scan.served;
	if (scans != publisher->followed)
		publisher->give_up = jiffies + ngpoll_patience();
	list_for_each_entry(ns, &ctrl->namespaces, node)
		copy_scan(ns);
	mutex_unlock(&ctrl->scan_lock);

	/* Remove nodes first, so that a new namespace can reuse a removed one's name. */
	list_for_each_entry_safe(ns, next, &publisher->namespaces, published)
		if (!ns->listed)
			withdraw(ns, true);
	list_for_each_entry(ns, &publisher->namespaces, published)
		if (!ngpoll_ctrl_is_ending(ctrl))
			again |= publish(ns);
	if (again)
		queue_delayed_work(ngpoll_publish_wq, &publisher->work, RETRY_DELAY);
	WRITE_ONCE(publisher->followed, scans);
	wake_up_all(&ctrl->changed);
}

static void scan_done(struct ngpoll_ctrl *ctrl)
{
	mod_delayed_work(ngpoll_publish_wq, &ctrl->publisher.work, 0);
}

/* Before the first scan. */
void ngpoll_publish_init(struct ngpoll_ctrl *ctrl)
{
	INIT_LIST_HEAD(&ctrl->publisher.namespaces);
	INIT_DELAYED_WORK(&ctrl->publisher.work, follow_scan);
	ctrl->scan.done = scan_done;
}

/* Withdraw every node. The controller is still running or is dead, so every request ends. */
void ngpoll_publish_stop(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_ns *ns, *next;

	disable_delayed_work_sync(&ctrl->publisher.work);
	WRITE_ONCE(ctrl->publisher.stopped, true);
	wake_up_all(&ctrl->changed);
	list_for_each_entry_safe(ns, next, &ctrl->publisher.namespaces, published)
		withdraw(ns, ngpoll_ctrl_is_ending(ctrl));
	ngpoll_block_stop(ctrl);
}
