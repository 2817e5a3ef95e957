// SPDX-License-Identifier: GPL-2.0
/* Which controllers the driver binds. The set is fixed at load; driver_override adds others. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>
#include <linux/string.h>

#include "dev/dev.h"
#include "driver.h"

struct address {
	struct list_head node;
	u64 value;
};

/* In ascending order. */
static LIST_HEAD(addresses);

static int add_address(u64 value)
{
	struct address *other, *address = kmalloc(sizeof(*address), GFP_KERNEL);
	struct list_head *before = &addresses;

	if (!address)
		return -ENOMEM;
	address->value = value;
	list_for_each_entry(other, &addresses, node)
		if (other->value < value)
			before = &other->node;
	list_add(&address->node, before);
	return 0;
}

static int parse_address(const char *text)
{
	u64 value;
	const char *rest = ngpoll_address_parse(text, &value);

	if (rest && !*rest)
		return add_address(value);
	pr_err("devices=: \"%s\" is not a PCI address; write it like 0000:01:00.0 or 01:00.0\n",
	       text);
	return -EINVAL;
}

static int add_listed(const char *list)
{
	char *copy __free(kfree) = kstrdup(list, GFP_KERNEL);
	char *item, *rest = copy;
	int ret = copy ? 0 : -ENOMEM;

	while (!ret && (item = strsep(&rest, ","))) {
		item = strim(item);
		if (*item)
			ret = parse_address(item);
	}
	return ret;
}

static int add_unbound(void)
{
	struct pci_dev *pdev = NULL;
	int ret = 0;

	while (!ret && (pdev = pci_get_class(PCI_CLASS_STORAGE_EXPRESS, pdev)))
		if (!READ_ONCE(pdev->dev.driver))
			ret = add_address(ngpoll_address_of(pdev));
	pci_dev_put(pdev);
	return ret;
}

int ngpoll_binding_init(void)
{
	int ret = ngpoll_params.devices ? add_listed(ngpoll_params.devices) : add_unbound();
	const struct address *address;

	/* The drives are probed side by side, and their names must not depend on who wins. */
	list_for_each_entry(address, &addresses, node)
		ret = ret ?: ngpoll_names_reserve(address->value);
	if (ret)
		ngpoll_binding_exit();
	return ret;
}

void ngpoll_binding_exit(void)
{
	struct address *address, *next;

	list_for_each_entry_safe(address, next, &addresses, node)
		kfree(address);
	ngpoll_names_exit();
}

bool ngpoll_binding_includes(const struct pci_dev *pdev)
{
	const struct address *address;

	list_for_each_entry(address, &addresses, node)
		if (address->value == ngpoll_address_of(pdev))
			return true;
	return false;
}

static void report_address(const struct address *address, const struct pci_driver *driver)
{
	u32 domain = address->value >> 16;
	u8 bus = PCI_BUS_NUM(address->value), devfn = address->value;
	struct pci_dev *pdev = pci_get_domain_bus_and_slot(domain, bus, devfn);

	if (!pdev) {
		pr_notice("there is no device at %04x:%02x:%02x.%u; \"ngpoll list\" shows the drives\n",
			  domain, bus, PCI_SLOT(devfn), PCI_FUNC(devfn));
		return;
	}
	scoped_guard(device, &pdev->dev) {
		if (pdev->class != PCI_CLASS_STORAGE_EXPRESS)
			pr_notice("%s is not an NVMe controller\n", pci_name(pdev));
		else if (pdev->dev.driver && pdev->dev.driver != &driver->driver)
			pr_notice("%s stays with the %s driver, which holds it\n", pci_name(pdev),
				  pdev->dev.driver->name);
	}
	pci_dev_put(pdev);
}

/* After the first probes: say why a drive that the user may expect is missing. */
void ngpoll_binding_report(struct pci_driver *driver)
{
	struct device *bound = driver_find_next_device(&driver->driver, NULL);
	const struct address *address;

	list_for_each_entry(address, &addresses, node)
		report_address(address, driver);
	if (!bound)
		pr_notice("no drive bound: %s. Hand one over with \"ngpoll bind DRIVE\", or through its driver_override file\n",
			  ngpoll_params.devices ? "none in devices= could be taken" :
			  list_empty(&addresses) ? "no NVMe controller is without a driver" :
						   "none of the free controllers could be taken");
	put_device(bound);
}
