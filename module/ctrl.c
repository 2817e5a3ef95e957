// SPDX-License-Identifier: GPL-2.0
/* The controller's state machine: bring-up, failure and shutdown. */
#include <linux/io-64-nonatomic-lo-hi.h>
#include <linux/iopoll.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "queue.h"

#define ADMIN_DEPTH		32
#define MAX_TRANSFER		SZ_8M
#define MIN_SHUTDOWN_SECONDS	5
#define MAX_SHUTDOWN_SECONDS	60
#define SGLS_SUPPORTED		GENMASK(1, 0)

const char *ngpoll_ctrl_state_name(const struct ngpoll_ctrl *ctrl)
{
	static const char * const names[] = {
		[NGPOLL_CTRL_NEW] = "new",
		[NGPOLL_CTRL_LIVE] = "live",
		[NGPOLL_CTRL_DELETING] = "deleting",
		[NGPOLL_CTRL_DEAD] = "dead",
	};

	return names[READ_ONCE(ctrl->state)];
}

/* States only move forward. Returns false if the controller is already at @state or past it. */
static bool advance(struct ngpoll_ctrl *ctrl, enum ngpoll_ctrl_state state)
{
	lockdep_assert_held(&ctrl->state_lock);
	if (ctrl->state >= state)
		return false;
	WRITE_ONCE(ctrl->state, state);
	return true;
}

static void write_cc(struct ngpoll_ctrl *ctrl, u32 cc)
{
	ctrl->cc = cc;
	writel(cc, ctrl->bar + NVME_REG_CC);
}

static int await_status(struct ngpoll_ctrl *ctrl, u32 mask, u32 value, u64 timeout_us,
			const char *what)
{
	u32 csts;
	int ret;

	/* A device that has gone reads as all ones. */
	ret = readl_poll_timeout(ctrl->bar + NVME_REG_CSTS, csts,
				 (csts & mask) == value || csts == ~0U, USEC_PER_MSEC, timeout_us);
	if (csts == ~0U)
		return -ENODEV;
	if (ret)
		dev_err(&ctrl->dev, "the controller did not %s within %llu ms (CSTS %#x)\n", what,
			div_u64(timeout_us, USEC_PER_MSEC), csts);
	return ret;
}

static u64 ready_timeout_us(const struct ngpoll_ctrl *ctrl)
{
	u32 half_seconds = NVME_CAP_TIMEOUT(ctrl->cap);

	if (ctrl->cap & NVME_CAP_CRMS_CRWMS)
		half_seconds = max(half_seconds, NVME_CRTO_CRWMT(readl(ctrl->bar + NVME_REG_CRTO)));
	return (u64)(half_seconds + 1) * 500 * USEC_PER_MSEC;
}

static int disable(struct ngpoll_ctrl *ctrl)
{
	write_cc(ctrl, ctrl->cc & ~(NVME_CC_ENABLE | NVME_CC_SHN_MASK));
	return await_status(ctrl, NVME_CSTS_RDY, 0, ready_timeout_us(ctrl), "stop");
}

static int enable(struct ngpoll_ctrl *ctrl)
{
	bool has_command_sets = NVME_CAP_CSS(ctrl->cap) & NVME_CAP_CSS_CSI;
	struct ngpoll_queue *admin = ctrl->admin;

	writel((admin->depth - 1) << 16 | (admin->depth - 1), ctrl->bar + NVME_REG_AQA);
	lo_hi_writeq(admin->sq_addr, ctrl->bar + NVME_REG_ASQ);
	lo_hi_writeq(admin->cq_addr, ctrl->bar + NVME_REG_ACQ);
	write_cc(ctrl, (has_command_sets ? NVME_CC_CSS_CSI : NVME_CC_CSS_NVM) |
		       NVME_CC_IOSQES | NVME_CC_IOCQES);
	/* CAP.TO may depend on what was just written. */
	ctrl->cap = lo_hi_readq(ctrl->bar + NVME_REG_CAP);
	write_cc(ctrl, ctrl->cc | NVME_CC_ENABLE);
	return await_status(ctrl, NVME_CSTS_RDY, NVME_CSTS_RDY, ready_timeout_us(ctrl), "start");
}

/* Have the drive write its cache back. */
static int shut_down(struct ngpoll_ctrl *ctrl)
{
	u64 timeout_us = clamp_t(u64, le32_to_cpu(ctrl->id->rtd3e),
				 MIN_SHUTDOWN_SECONDS * USEC_PER_SEC,
				 MAX_SHUTDOWN_SECONDS * USEC_PER_SEC);

	write_cc(ctrl, ctrl->cc | NVME_CC_SHN_NORMAL);
	return await_status(ctrl, NVME_CSTS_SHST_MASK, NVME_CSTS_SHST_CMPLT, timeout_us,
			    "shut down");
}

static int check_capabilities(struct ngpoll_ctrl *ctrl)
{
	if (readl(ctrl->bar + NVME_REG_CSTS) == ~0U)
		return dev_err_probe(&ctrl->pdev->dev, -ENXIO, "the device does not answer\n");
	ctrl->cap = lo_hi_readq(ctrl->bar + NVME_REG_CAP);
	ctrl->version = readl(ctrl->bar + NVME_REG_VS);
	ctrl->cc = readl(ctrl->bar + NVME_REG_CC);

	if (NVME_CAP_MPSMIN(ctrl->cap))
		return dev_err_probe(&ctrl->pdev->dev, -EOPNOTSUPP,
				     "the controller does not take 4 KiB pages\n");
	if (!NVME_CAP_MQES(ctrl->cap) ||
	    pci_resource_len(ctrl->pdev, 0) < NVME_REG_DBS + (8 << NVME_CAP_STRIDE(ctrl->cap)))
		return dev_err_probe(&ctrl->pdev->dev, -EOPNOTSUPP,
				     "the controller has no room for a queue (CAP %#llx)\n",
				     ctrl->cap);
	return 0;
}

static int start_admin_queue(struct ngpoll_ctrl *ctrl)
{
	int ret;

	/* Firmware or a crashed kernel may have left it running, on memory that is ours now. */
	ret = disable(ctrl);
	if (ret)
		return ret;
	pci_set_master(ctrl->pdev);

	ret = pci_alloc_irq_vectors(ctrl->pdev, 1, 1, PCI_IRQ_ALL_TYPES);
	if (ret < 0)
		return ret;
	ctrl->admin = ngpoll_queue_alloc(ctrl, 0, ADMIN_DEPTH, 0);
	if (!ctrl->admin)
		return -ENOMEM;
	return ngpoll_queue_request_irq(ctrl->admin) ?: enable(ctrl);
}

static int identify(struct ngpoll_ctrl *ctrl)
{
	struct nvme_id_ctrl *id = ctrl->id;
	size_t limit;
	int ret;

	ret = ngpoll_identify(ctrl, NVME_ID_CNS_CTRL, 0, 0, id);
	if (ret)
		return ret < 0 ? ret : -EIO;

	limit = min_t(size_t, MAX_TRANSFER, dma_opt_mapping_size(&ctrl->pdev->dev));
	if (id->mdts && id->mdts < ilog2(MAX_TRANSFER) - NGPOLL_PAGE_SHIFT)
		limit = min_t(size_t, limit, NGPOLL_PAGE_SIZE << id->mdts);
	ctrl->max_transfer = limit;
	ctrl->sgl = ngpoll_params.use_sgl && (le32_to_cpu(id->sgls) & SGLS_SUPPORTED);
	return 0;
}

/* Whether or not this succeeds, ngpoll_ctrl_stop() undoes it. */
int ngpoll_ctrl_start(struct ngpoll_ctrl *ctrl)
{
	int ret;

	ret = check_capabilities(ctrl) ?: start_admin_queue(ctrl);
	if (ret)
		return ret;
	ngpoll_watchdog_start(ctrl);
	ret = identify(ctrl) ?: ngpoll_io_queues_create(ctrl);
	if (ret)
		return ret;

	guard(mutex)(&ctrl->state_lock);
	return advance(ctrl, NGPOLL_CTRL_LIVE) ? 0 : -EIO;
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
	if (ctrl->cc & NVME_CC_ENABLE && !(readl(ctrl->bar + NVME_REG_CSTS) & NVME_CSTS_CFS))
		orderly &= !shut_down(ctrl);
	if (!orderly)
		disable(ctrl);
	/* Memory goes back to its owners only once even a broken device cannot reach it. */
	pci_clear_master(ctrl->pdev);
	/* The read's completion cannot pass the writes that the device posted earlier. */
	readl(ctrl->bar + NVME_REG_CSTS);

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
}

/* Shut down, and give back all that needs the device. */
void ngpoll_ctrl_stop(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue *q;
	unsigned int i;

	ngpoll_ctrl_shut_down(ctrl);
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
	INIT_LIST_HEAD(&ctrl->namespaces);
	ida_init(&ctrl->ns_instances);
	ngpoll_watchdog_init(ctrl);
	device_initialize(&ctrl->dev);
	ctrl->dev.parent = &pdev->dev;
	ctrl->dev.release = release;

	ctrl->id = kzalloc(sizeof(*ctrl->id), GFP_KERNEL);
	if (!ctrl->id) {
		put_device(&ctrl->dev);
		return NULL;
	}
	return ctrl;
}
