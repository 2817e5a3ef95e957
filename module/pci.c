// SPDX-License-Identifier: GPL-2.0
/* The PCI driver: probe, removal, power management and error handling. */
#include <linux/async.h>

#include "ctrl/ctrl.h"
#include "dev/dev.h"
#include "diag/diag.h"
#include "driver.h"

#define MUST_BE_LISTED	1

/* No MODULE_DEVICE_TABLE: udev would load the module at boot, and it could bind the system disk. */
static const struct pci_device_id ids[] = {
	{ PCI_DEVICE_CLASS(PCI_CLASS_STORAGE_EXPRESS, ~0), .override_only = 1 },
	{ PCI_DEVICE_CLASS(PCI_CLASS_STORAGE_EXPRESS, ~0), .driver_data = MUST_BE_LISTED },
	{}
};

/* Managed resources are released after remove(), when nothing touches the device any more. */
static void __iomem *take_device(struct pci_dev *pdev, unsigned long quirks)
{
	u64 mask = quirks & BIT(NGPOLL_QUIRK_DMA_48_BITS) ? DMA_BIT_MASK(48) : DMA_BIT_MASK(64);
	struct device *dev = &pdev->dev;
	int ret;

	ret = pcim_enable_device(pdev) ?: dma_set_mask_and_coherent(dev, mask);
	if (ret)
		return IOMEM_ERR_PTR(ret);
	/* A bounce buffer must keep the offset in the page, or PRPs could not describe it. */
	dma_set_min_align_mask(dev, NGPOLL_PAGE_SIZE - 1);
	dma_set_max_seg_size(dev, UINT_MAX);
	return pcim_iomap_region(pdev, 0, KBUILD_MODNAME);
}

/* While this is set, probe() leaves find_namespaces() to ngpoll_pci_register(). */
static bool starting_side_by_side;

static void find_namespaces(struct ngpoll_ctrl *ctrl)
{
	ngpoll_rescan(ctrl);
	guard(mutex)(&ctrl->state_lock);
	ngpoll_events_start(ctrl);
}

static int probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct ngpoll_ctrl *ctrl;
	unsigned long quirks;
	void __iomem *bar;
	int ret;

	if (id->driver_data == MUST_BE_LISTED && !ngpoll_binding_includes(pdev))
		return -ENODEV;
	if (pdev->class != PCI_CLASS_STORAGE_EXPRESS || pci_resource_len(pdev, 0) < NVME_REG_DBS)
		return dev_err_probe(&pdev->dev, -ENXIO, "not an NVMe controller\n");
	if (pci_num_vf(pdev))
		return dev_err_probe(&pdev->dev, -EBUSY,
				     "a reset would put its virtual functions offline; set sriov_numvfs to 0 first\n");
	ngpoll_timeouts_inherit();
	ret = ngpoll_quirks_of(pdev, &quirks);
	if (ret)
		return ret;
	if (quirks & BIT(NGPOLL_QUIRK_UNSUPPORTED))
		return dev_err_probe(&pdev->dev, -EOPNOTSUPP,
				     "its queues are not standard NVMe; use the in-tree driver\n");

	bar = take_device(pdev, quirks);
	if (IS_ERR(bar))
		return PTR_ERR(bar);
	ctrl = ngpoll_ctrl_alloc(pdev, bar, quirks);
	if (!ctrl)
		return -ENOMEM;
	ngpoll_publish_init(ctrl);
	ret = ngpoll_ctrl_node_init(ctrl);
	if (ret)
		goto put;
	ret = ngpoll_ctrl_start(ctrl) ?: ngpoll_counters_attach(ctrl) ?: ngpoll_ctrl_node_add(ctrl);
	if (ret)
		goto stop;

	pci_set_drvdata(pdev, ctrl);
	dev_info(&ctrl->dev,
		 "%s: %u interrupt, %u polled and %u dedicated queues, transfers up to %u KiB\n",
		 pci_name(pdev), ngpoll_nr_irq_queues(ctrl), ctrl->nr_poll_queues,
		 ctrl->nr_dedicated_queues, ctrl->max_transfer >> 10);
	ngpoll_debugfs_add(ctrl);
	ngpoll_hwmon_add(ctrl);
	if (!READ_ONCE(starting_side_by_side))
		find_namespaces(ctrl);
	return 0;

stop:
	ngpoll_ctrl_stop(ctrl);
put:
	put_device(&ctrl->dev);
	return ret;
}

static void remove(struct pci_dev *pdev)
{
	struct ngpoll_ctrl *ctrl = pci_get_drvdata(pdev);

	/* Deleting a disk waits for its requests, which a drive that has gone would never end. */
	if (!pci_device_is_present(pdev))
		ngpoll_ctrl_shut_down(ctrl);
	/* The virtual functions go offline with this controller, so their drivers finish first. */
	pci_disable_sriov(pdev);
	ngpoll_hwmon_del(ctrl);
	ngpoll_publish_stop(ctrl);
	ngpoll_ctrl_stop(ctrl);
	ngpoll_debugfs_del(ctrl);
	ngpoll_ns_remove_all(ctrl);
	ngpoll_ctrl_node_del(ctrl);
	put_device(&ctrl->dev);
}

static void shutdown(struct pci_dev *pdev)
{
	ngpoll_ctrl_shut_down(pci_get_drvdata(pdev));
}

static int suspend(struct device *dev)
{
	ngpoll_ctrl_suspend(dev_get_drvdata(dev), NGPOLL_SUSPENDED_FOR_SLEEP);
	return 0;
}

static int resume(struct device *dev)
{
	ngpoll_ctrl_resume(dev_get_drvdata(dev), NGPOLL_SUSPENDED_FOR_SLEEP);
	return 0;
}

static DEFINE_SIMPLE_DEV_PM_OPS(pm_ops, suspend, resume);

static void reset_prepare(struct pci_dev *pdev)
{
	ngpoll_ctrl_suspend(pci_get_drvdata(pdev), NGPOLL_SUSPENDED_FOR_FUNCTION_RESET);
}

static void reset_done(struct pci_dev *pdev)
{
	ngpoll_ctrl_resume(pci_get_drvdata(pdev), NGPOLL_SUSPENDED_FOR_FUNCTION_RESET);
}

static pci_ers_result_t error_detected(struct pci_dev *pdev, pci_channel_state_t state)
{
	struct ngpoll_ctrl *ctrl = pci_get_drvdata(pdev);

	/* If the error lost a command, the watchdog will find out. */
	if (state == pci_channel_io_normal)
		return PCI_ERS_RESULT_CAN_RECOVER;
	if (state == pci_channel_io_frozen) {
		dev_warn(&ctrl->dev, "a PCIe error has frozen the link; waiting for its reset\n");
		ngpoll_recovery_link_lost(ctrl);
		return PCI_ERS_RESULT_NEED_RESET;
	}
	guard(mutex)(&ctrl->state_lock);
	ngpoll_ctrl_fail(ctrl);
	return PCI_ERS_RESULT_DISCONNECT;
}

/* Another function's driver may have asked for the reset, so we may not be expecting it. */
static pci_ers_result_t slot_reset(struct pci_dev *pdev)
{
	ngpoll_recovery_link_lost(pci_get_drvdata(pdev));
	pci_restore_state(pdev);
	return PCI_ERS_RESULT_RECOVERED;
}

static void error_resume(struct pci_dev *pdev)
{
	ngpoll_ctrl_resume(pci_get_drvdata(pdev), NGPOLL_SUSPENDED_FOR_LINK);
}

static const struct pci_error_handlers error_handlers = {
	.reset_prepare = reset_prepare,
	.reset_done = reset_done,
	.error_detected = error_detected,
	.slot_reset = slot_reset,
	.resume = error_resume,
};

struct pci_driver ngpoll_pci_driver = {
	.name = KBUILD_MODNAME,
	.id_table = ids,
	.probe = probe,
	.remove = remove,
	.shutdown = shutdown,
	.sriov_configure = pci_sriov_configure_simple,
	.err_handler = &error_handlers,
	.driver.pm = pm_sleep_ptr(&pm_ops),
};

/*
 * A controller can take seconds to start, so those at hand start side by side. Their namespaces are
 * added in the bus's order, because of two with the same IDs the first gets the by-id link. Later
 * probes are synchronous: only such a driver is offered a new drive ahead of the in-tree one.
 */
int ngpoll_pci_register(void)
{
	struct device_driver *driver = &ngpoll_pci_driver.driver;
	struct pci_dev *pdev = NULL;
	int ret;

	starting_side_by_side = true;
	driver->probe_type = PROBE_PREFER_ASYNCHRONOUS;
	ret = pci_register_driver(&ngpoll_pci_driver);
	WRITE_ONCE(driver->probe_type, PROBE_FORCE_SYNCHRONOUS);
	async_synchronize_full();
	/* A probe holds its device's lock, so it either sees this or ends before our visit. */
	WRITE_ONCE(starting_side_by_side, false);
	while ((pdev = pci_get_class(PCI_CLASS_STORAGE_EXPRESS, pdev))) {
		guard(device)(&pdev->dev);
		if (pdev->dev.driver == driver)
			find_namespaces(pci_get_drvdata(pdev));
	}
	return ret;
}
