// SPDX-License-Identifier: GPL-2.0
/* Allocating, starting and stopping a controller. Resets are in recovery.c. */
#include <linux/slab.h>

#include "cmd/premapped.h"
#include "ctrl/internal.h"

#define ADMIN_DEPTH	32

static int start_admin_queue(struct ngpoll_ctrl *ctrl)
{
	int ret;

	/* Firmware or a crashed kernel may have left the controller using memory that is ours. */
	ret = ngpoll_regs_disable(ctrl, false);
	if (ret)
		return ret;
	ret = pci_alloc_irq_vectors_affinity(ctrl->pdev, 1, 1, ngpoll_irq_types(ctrl), NULL);
	if (ret < 0)
		return ret;
	ctrl->admin = ngpoll_queue_alloc(ctrl, 0, ADMIN_DEPTH, 0, false);
	if (!ctrl->admin)
		return -ENOMEM;
	return ngpoll_own_memory_alloc(ctrl) ?: ngpoll_queue_request_irq(ctrl->admin) ?:
	       ngpoll_regs_enable(ctrl);
}

static int go_live(struct ngpoll_ctrl *ctrl)
{
	guard(mutex)(&ctrl->state_lock);
	return ngpoll_ctrl_change_state(ctrl, NGPOLL_CTRL_LIVE) ? 0 : -ENODEV;
}

/* Whether or not this succeeds, ngpoll_ctrl_stop() undoes it. */
int ngpoll_ctrl_start(struct ngpoll_ctrl *ctrl)
{
	int ret = ngpoll_regs_probe(ctrl) ?: start_admin_queue(ctrl);

	if (ret)
		return ret;
	ngpoll_watchdog_start(ctrl);
	ngpoll_power_init(ctrl);
	ret = ngpoll_identify_ctrl(ctrl) ?: ngpoll_io_queues_create(ctrl) ?:
	      ngpoll_enable_features(ctrl) ?: go_live(ctrl);
	/* To the driver core, -ENODEV would mean that the device is simply not ours. */
	return ret == -ENODEV ? -EIO : ret;
}

static void close_io_queues(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue *q;
	unsigned int i;

	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_close(q);
}

static void kill(struct ngpoll_ctrl *ctrl, bool orderly)
{
	struct ngpoll_queue *q;
	unsigned int i;

	if (!ngpoll_ctrl_change_state(ctrl, NGPOLL_CTRL_DEAD) || !ctrl->admin)
		return;
	close_io_queues(ctrl);
	ngpoll_queue_close(ctrl->admin);

	/* Even a controller that timed out may still be able to write its cache back. */
	if (ngpoll_regs_shut_down(ctrl) || !orderly)
		ngpoll_regs_disable(ctrl, false);
	ngpoll_regs_stop_dma(ctrl);

	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_cancel(q);
	ngpoll_queue_cancel(ctrl->admin);
}

/* Give up: fail every command, present and future. The caller holds the state lock. */
void ngpoll_ctrl_fail(struct ngpoll_ctrl *ctrl)
{
	if (ctrl->state != NGPOLL_CTRL_DEAD)
		dev_err(&ctrl->dev, "disabling the controller; bind it again to use the drive\n");
	kill(ctrl, false);
}

/* Delete the queues, have the drive write its cache back, and end every command. */
void ngpoll_ctrl_shut_down(struct ngpoll_ctrl *ctrl)
{
	bool orderly;

	ngpoll_recovery_lock_settled(ctrl);
	orderly = pci_device_is_present(ctrl->pdev) &&
		  ngpoll_ctrl_change_state(ctrl, NGPOLL_CTRL_DELETING);
	if (!orderly)
		kill(ctrl, false);
	close_io_queues(ctrl);
	mutex_unlock(&ctrl->state_lock);

	if (orderly) {
		ngpoll_io_queues_delete(ctrl);
		ngpoll_host_memory_disable(ctrl);
	}
	scoped_guard(mutex, &ctrl->state_lock)
		kill(ctrl, true);
	ngpoll_watchdog_stop(ctrl);
	ngpoll_recovery_stop(ctrl);
	ngpoll_events_stop(ctrl);
	ngpoll_scan_stop(ctrl);
}

/* Shut down, and free every resource that needs the device. */
void ngpoll_ctrl_stop(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue *q;
	unsigned int i;

	ngpoll_ctrl_shut_down(ctrl);
	ngpoll_premapped_revoke_all(ctrl);
	/* Pollers read the CQs without a lock. */
	synchronize_rcu();
	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_free_sq_cq(q);
	if (ctrl->admin)
		ngpoll_queue_free_sq_cq(ctrl->admin);
	scoped_guard(mutex, &ctrl->hw_queue_lock)
		ngpoll_shadow_free(ctrl);
	ngpoll_host_memory_free(ctrl);
	ngpoll_own_memory_free(ctrl);
	pci_free_irq_vectors(ctrl->pdev);
}

static void release(struct device *dev)
{
	struct ngpoll_ctrl *ctrl = container_of(dev, struct ngpoll_ctrl, dev);
	struct ngpoll_queue *q;
	unsigned int i;

	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_free(q);
	if (ctrl->admin)
		ngpoll_queue_free(ctrl->admin);
	ida_destroy(&ctrl->ns_instances);
	pci_dev_put(ctrl->pdev);
	kvfree(ctrl->io_queues);
	kfree(ctrl->routes);
	kvfree(ctrl->counter_directories);
	kvfree(ctrl->own.buffers);
	kfree(ctrl->effects);
	kfree(ctrl->id);
	kfree(ctrl);
}

/* The caller owns one reference, on ctrl->dev. */
struct ngpoll_ctrl *ngpoll_ctrl_alloc(struct pci_dev *pdev, void __iomem *bar, unsigned long quirks)
{
	struct ngpoll_ctrl *ctrl = kzalloc_node(sizeof(*ctrl), GFP_KERNEL, dev_to_node(&pdev->dev));

	if (!ctrl)
		return NULL;
	ctrl->pdev = pci_dev_get(pdev);
	ctrl->bar = bar;
	ctrl->quirks = quirks;
	init_waitqueue_head(&ctrl->changed);
	mutex_init(&ctrl->hw_queue_lock);
	mutex_init(&ctrl->state_lock);
	mutex_init(&ctrl->effects_lock);
	mutex_init(&ctrl->scan_lock);
	mutex_init(&ctrl->own.lock);
	mutex_init(&ctrl->premap_lock);
	mutex_init(&ctrl->sensors.lock);
	INIT_LIST_HEAD(&ctrl->namespaces);
	INIT_LIST_HEAD(&ctrl->premapped);
	ida_init(&ctrl->ns_instances);
	ngpoll_recovery_init(ctrl);
	ngpoll_watchdog_init(ctrl);
	ngpoll_events_init(ctrl);
	ngpoll_scan_init(ctrl);
	device_initialize(&ctrl->dev);
	ctrl->dev.parent = &pdev->dev;
	ctrl->dev.release = release;

	ctrl->id = kzalloc(sizeof(*ctrl->id), GFP_KERNEL);
	ctrl->effects = kzalloc(sizeof(*ctrl->effects), GFP_KERNEL);
	ctrl->own.buffers = kvzalloc(sizeof(*ctrl->own.buffers), GFP_KERNEL);
	if (!ctrl->id || !ctrl->effects || !ctrl->own.buffers) {
		put_device(&ctrl->dev);
		return NULL;
	}
	return ctrl;
}
