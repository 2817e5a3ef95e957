// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading the module. */
#include <linux/module.h>

#include "base/version.h"
#include "block/block.h"
#include "dev/dev.h"
#include "diag/diag.h"
#include "driver.h"

static int __init ngpoll_init(void)
{
	int ret;

	ret = ngpoll_binding_init();
	if (ret)
		return ret;
	ret = ngpoll_workqueues_init();
	if (ret)
		goto free_binding;
	ret = ngpoll_nodes_init();
	if (ret)
		goto free_workqueues;
	ngpoll_debugfs_init();
	ngpoll_timeouts_init();
	ret = ngpoll_pci_register();
	if (ret)
		goto free_nodes;
	ngpoll_binding_report(&ngpoll_pci_driver);
	return 0;

free_nodes:
	ngpoll_timeouts_exit();
	ngpoll_debugfs_exit();
	ngpoll_nodes_exit();
free_workqueues:
	ngpoll_workqueues_exit();
free_binding:
	ngpoll_binding_exit();
	return ret;
}

static void __exit ngpoll_exit(void)
{
	pci_unregister_driver(&ngpoll_pci_driver);
	ngpoll_block_lists_exit();
	ngpoll_timeouts_exit();
	ngpoll_debugfs_exit();
	ngpoll_nodes_exit();
	ngpoll_workqueues_exit();
	ngpoll_binding_exit();
}

module_init(ngpoll_init);
module_exit(ngpoll_exit);
MODULE_DESCRIPTION("NVMe PCI driver for per-queue io_uring passthrough");
MODULE_LICENSE("GPL");
MODULE_VERSION(NGPOLL_VERSION);
