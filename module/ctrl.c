// SPDX-License-Identifier: GPL-2.0
/* The controller's state machine: bring-up, reset, failure and shutdown. */
#include <linux/slab.h>

#include "premapped.h"
#include "queue.h"

#define ADMIN_DEPTH	32

const char *ngpoll_ctrl_state_name(const struct ngpoll_ctrl *ctrl)
{
	static const char * const names[] = {
		[NGPOLL_CTRL_NEW] = "new",
		[NGPOLL_CTRL_LIVE] = "live",
		[NGPOLL_CTRL_RESETTING] = "resetting",
		[NGPOLL_CTRL_DELETING] = "deleting",
		[NGPOLL_CTRL_DEAD] = "dead",
	};

	return names[READ_ONCE(ctrl->state)];
}

/* Returns false if the controller is already at @state or past it. */
static bool advance(struct ngpoll_ctrl *ctrl, enum ngpoll_ctrl_state state)
{
	lockdep_assert_held(&ctrl->state_lock);
	if (ctrl->state >= state)
		return false;
	WRITE_ONCE(ctrl->state, state);
	return true;
}

static int start_admin_queue(struct ngpoll_ctrl *ctrl)
{
	int ret;

	/* Firmware or a crashed kernel may have left it running, on memory that is ours now. */
	ret = ngpoll_regs_disable(ctrl);
	if (ret)
		return ret;
	ret = pci_alloc_irq_vectors(ctrl->pdev, 1, 1, PCI_IRQ_ALL_TYPES);
	if (ret < 0)
		return ret;
	ctrl->admin = ngpoll_queue_alloc(ctrl, 0, ADMIN_DEPTH, 0, false);
	if (!ctrl->admin)
		return -ENOMEM;
	return ngpoll_queue_request_irq(ctrl->admin) ?: ngpoll_regs_enable(ctrl);
}

static int go_live(struct ngpoll_ctrl *ctrl)
{
	ngpoll_enable_features(ctrl);

	guard(mutex)(&ctrl->state_lock);
	if (ctrl->state >= NGPOLL_CTRL_DELETING)
		return -ENODEV;
	WRITE_ONCE(ctrl->state, NGPOLL_CTRL_LIVE);
	return 0;
}

/* Whether or not this succeeds, ngpoll_ctrl_stop() undoes it. */
int ngpoll_ctrl_start(struct ngpoll_ctrl *ctrl)
{
	int ret = ngpoll_regs_probe(ctrl) ?: start_admin_queue(ctrl);

	if (ret)
		return ret;
	ngpoll_watchdog_start(ctrl);
	ret = ngpoll_identify_ctrl(ctrl) ?: ngpoll_io_queues_create(ctrl) ?: go_live(ctrl);
	/* To the driver core, this one would mean that the device is simply not ours. */
	return ret == -ENODEV ? -EIO : ret;
}

static int cycle(struct ngpoll_ctrl *ctrl, bool subsystem)
{
	struct ngpoll_queue *q;
	unsigned int i;
	int ret;

	guard(mutex)(&ctrl->state_lock);
	if (!advance(ctrl, NGPOLL_CTRL_RESETTING))
		return -ENODEV;
	dev_notice(&ctrl->dev, "resetting the %s\n", subsystem ? "subsystem" : "controller");
	ngpoll_queue_pause(ctrl->admin);
	if (subsystem)
		ngpoll_regs_reset_subsystem(ctrl);
	ret = ngpoll_regs_disable(ctrl);
	if (ret)
		return ret;

	ngpoll_regs_stop_dma(ctrl);
	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_rewind(q);
	ngpoll_queue_rewind(ctrl->admin);
	ret = ngpoll_regs_enable(ctrl);
	if (!ret)
		ngpoll_queue_resume(ctrl->admin);
	return ret;
}

/* Reset the controller and give it its queues back. The caller has paused the I/O queues. */
int ngpoll_ctrl_restart(struct ngpoll_ctrl *ctrl, bool subsystem)
{
	int ret = cycle(ctrl, subsystem) ?: ngpoll_identify_ctrl(ctrl) ?:
		  ngpoll_io_queues_recreate(ctrl) ?: go_live(ctrl);

	lockdep_assert_held(&ctrl->scan_lock);
	if (ret && READ_ONCE(ctrl->state) == NGPOLL_CTRL_RESETTING)
		ngpoll_ctrl_fail(ctrl);
	return ret;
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

	guard(mutex)(&ctrl->state_lock);
	if (!advance(ctrl, NGPOLL_CTRL_DEAD) || !ctrl->admin)
		return;
	close_io_queues(ctrl);
	ngpoll_queue_close(ctrl->admin);

	/* Even a controller that missed a deadline may still be able to save its cache. */
	if (ngpoll_regs_shut_down(ctrl) || !orderly)
		ngpoll_regs_disable(ctrl);
	ngpoll_regs_stop_dma(ctrl);

	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_cancel(q);
	ngpoll_queue_cancel(ctrl->admin);
}

/* Give up on the controller: disable it, and fail every command, present and future. */
void ngpoll_ctrl_fail(struct ngpoll_ctrl *ctrl)
{
	dev_err(&ctrl->dev, "disabling the controller; bind it again to use the drive\n");
	kill(ctrl, false);
}

/* Delete the queues, have the drive write its cache back, and end every command. */
void ngpoll_ctrl_shut_down(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue *q;
	unsigned int i;
	bool orderly;

	scoped_guard(mutex, &ctrl->state_lock) {
		orderly = ctrl->state == NGPOLL_CTRL_LIVE && pci_device_is_present(ctrl->pdev);
		advance(ctrl, NGPOLL_CTRL_DELETING);
	}
	close_io_queues(ctrl);
	ngpoll_for_each_io_queue(ctrl, i, q)
		if (!orderly || ngpoll_delete_hw_queue(q))
			break;
	kill(ctrl, orderly);
	ngpoll_watchdog_stop(ctrl);
	ngpoll_events_stop(ctrl);
}

/* Shut down, and give back all that needs the device. */
void ngpoll_ctrl_stop(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue *q;
	unsigned int i;

	ngpoll_ctrl_shut_down(ctrl);
	ngpoll_premapped_revoke_all(ctrl);
	/* Pollers look at the completion rings without a lock. */
	synchronize_rcu();
	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_free_rings(q);
	if (ctrl->admin)
		ngpoll_queue_free_rings(ctrl->admin);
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
	kfree(ctrl->effects);
	kfree(ctrl->id);
	kfree(ctrl);
}

/* The caller owns one reference, on ctrl->dev. */
struct ngpoll_ctrl *ngpoll_ctrl_alloc(struct pci_dev *pdev, void __iomem *bar)
{
	struct ngpoll_ctrl *ctrl = kzalloc_node(sizeof(*ctrl), GFP_KERNEL, dev_to_node(&pdev->dev));

	if (!ctrl)
		return NULL;
	ctrl->pdev = pci_dev_get(pdev);
	ctrl->bar = bar;
	mutex_init(&ctrl->state_lock);
	mutex_init(&ctrl->scan_lock);
	mutex_init(&ctrl->premap_lock);
	INIT_LIST_HEAD(&ctrl->namespaces);
	INIT_LIST_HEAD(&ctrl->premapped);
	ida_init(&ctrl->ns_instances);
	ngpoll_watchdog_init(ctrl);
	ngpoll_events_init(ctrl);
	device_initialize(&ctrl->dev);
	ctrl->dev.parent = &pdev->dev;
	ctrl->dev.release = release;

	ctrl->id = kzalloc(sizeof(*ctrl->id), GFP_KERNEL);
	ctrl->effects = kzalloc(sizeof(*ctrl->effects), GFP_KERNEL);
	if (!ctrl->id || !ctrl->effects) {
		put_device(&ctrl->dev);
		return NULL;
	}
	return ctrl;
}
