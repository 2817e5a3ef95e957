// SPDX-License-Identifier: GPL-2.0
/* The PCI driver: taking a device, and giving it back. */
#include "cmd.h"

#define MUST_BE_CLAIMED	1

/* There is no MODULE_DEVICE_TABLE: udev would load us at boot, to claim the system disk. */
static const struct pci_device_id ids[] = {
	{ PCI_DEVICE_CLASS(PCI_CLASS_STORAGE_EXPRESS, ~0), .override_only = 1 },
	{ PCI_DEVICE_CLASS(PCI_CLASS_STORAGE_EXPRESS, ~0), .driver_data = MUST_BE_CLAIMED },
	{}
};

/* Managed resources are released after remove(), when nothing touches the device any more. */
static void __iomem *take_device(struct pci_dev *pdev)
{
	struct device *dev = &pdev->dev;
	int ret;

	ret = pcim_enable_device(pdev) ?: dma_set_mask_and_coherent(dev, DMA_BIT_MASK(64));
	if (ret)
		return IOMEM_ERR_PTR(ret);
	/* A bounce buffer must keep the offset in the page, or PRPs could not describe it. */
	dma_set_min_align_mask(dev, NGPOLL_PAGE_SIZE - 1);
	dma_set_max_seg_size(dev, UINT_MAX);
	return pcim_iomap_region(pdev, 0, KBUILD_MODNAME);
}

static int probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct ngpoll_ctrl *ctrl;
	void __iomem *bar;
	int ret;

	if (id->driver_data == MUST_BE_CLAIMED && !ngpoll_binding_claims(pdev))
		return -ENODEV;
	if (pdev->class != PCI_CLASS_STORAGE_EXPRESS || pci_resource_len(pdev, 0) < NVME_REG_DBS)
		return dev_err_probe(&pdev->dev, -ENXIO, "not an NVMe controller\n");

	bar = take_device(pdev);
	if (IS_ERR(bar))
		return PTR_ERR(bar);
	ctrl = ngpoll_ctrl_alloc(pdev, bar);
	if (!ctrl)
		return -ENOMEM;
	ret = ngpoll_ctrl_node_name(ctrl);
	if (ret)
		goto put;
	ret = ngpoll_ctrl_start(ctrl) ?: ngpoll_counters_attach(ctrl) ?: ngpoll_ctrl_node_add(ctrl);
	if (ret)
		goto stop;

	pci_set_drvdata(pdev, ctrl);
	dev_info(&ctrl->dev,
		 "%s: %u interrupt, %u polled and %u dedicated queues, transfers up to %u KiB\n",
		 pci_name(pdev),
		 ctrl->nr_io_queues - ctrl->nr_poll_queues - ctrl->nr_dedicated_queues,
		 ctrl->nr_poll_queues, ctrl->nr_dedicated_queues, ctrl->max_transfer >> 10);
	scoped_guard(mutex, &ctrl->scan_lock)
		ngpoll_ns_scan(ctrl);
	ngpoll_events_start(ctrl);
	return 0;

stop:
	ngpoll_ctrl_stop(ctrl);
	ngpoll_ctrl_node_unname(ctrl);
put:
	put_device(&ctrl->dev);
	return ret;
}

static void remove(struct pci_dev *pdev)
{
	struct ngpoll_ctrl *ctrl = pci_get_drvdata(pdev);

	ngpoll_ctrl_stop(ctrl);
	ngpoll_ns_remove_all(ctrl);
	ngpoll_ctrl_node_del(ctrl);
	ngpoll_ctrl_node_unname(ctrl);
	put_device(&ctrl->dev);
}

static void shutdown(struct pci_dev *pdev)
{
	ngpoll_ctrl_shut_down(pci_get_drvdata(pdev));
}

/* The controller would lose its queues, and possibly its cache, without being told. */
static int refuse_suspend(struct device *dev)
{
	dev_err(dev, "cannot suspend; move the drive to the in-tree driver first\n");
	return -EBUSY;
}

static DEFINE_SIMPLE_DEV_PM_OPS(pm_ops, refuse_suspend, NULL);

struct pci_driver ngpoll_pci_driver = {
	.name = KBUILD_MODNAME,
	.id_table = ids,
	.probe = probe,
	.remove = remove,
	.shutdown = shutdown,
	.driver.pm = pm_sleep_ptr(&pm_ops),
};
