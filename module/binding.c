// SPDX-License-Identifier: GPL-2.0
/* Which controllers are ours. The set is fixed at load; driver_override is the way to add one. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>
#include <linux/string.h>

#include "ngpoll.h"

struct claim {
	struct list_head node;
	unsigned int domain, bus, devfn;
};

static LIST_HEAD(claims);

static int add_claim(unsigned int domain, unsigned int bus, unsigned int devfn)
{
	struct claim *claim = kmalloc(sizeof(*claim), GFP_KERNEL);

	if (!claim)
		return -ENOMEM;
	*claim = (struct claim) { .domain = domain, .bus = bus, .devfn = devfn };
	list_add_tail(&claim->node, &claims);
	return 0;
}

static int claim_address(const char *text)
{
	unsigned int domain, bus, slot, function;
	char extra;

	if (sscanf(text, "%x:%x:%x.%1u%c", &domain, &bus, &slot, &function, &extra) != 4) {
		domain = 0;
		if (sscanf(text, "%x:%x.%1u%c", &bus, &slot, &function, &extra) != 3)
			goto malformed;
	}
	if (bus <= 0xff && slot <= 0x1f && function <= 7)
		return add_claim(domain, bus, PCI_DEVFN(slot, function));

malformed:
	pr_err("devices=: \"%s\" is not a PCI address; write it like 0000:01:00.0 or 01:00.0\n",
	       text);
	return -EINVAL;
}

static int claim_listed(const char *list)
{
	char *copy __free(kfree) = kstrdup(list, GFP_KERNEL);
	char *item, *rest = copy;
	int ret = copy ? 0 : -ENOMEM;

	while (!ret && (item = strsep(&rest, ","))) {
		item = strim(item);
		if (*item)
			ret = claim_address(item);
	}
	return ret;
}

static int claim_unbound(void)
{
	struct pci_dev *pdev = NULL;
	int ret = 0;

	while (!ret && (pdev = pci_get_class(PCI_CLASS_STORAGE_EXPRESS, pdev)))
		if (!READ_ONCE(pdev->dev.driver))
			ret = add_claim(pci_domain_nr(pdev->bus), pdev->bus->number, pdev->devfn);
	pci_dev_put(pdev);
	return ret;
}

int ngpoll_binding_init(void)
{
	int ret = ngpoll_params.devices ? claim_listed(ngpoll_params.devices) : claim_unbound();

	if (ret)
		ngpoll_binding_exit();
	return ret;
}

void ngpoll_binding_exit(void)
{
	struct claim *claim, *next;

	list_for_each_entry_safe(claim, next, &claims, node)
		kfree(claim);
}

bool ngpoll_binding_claims(const struct pci_dev *pdev)
{
	const struct claim *claim;

	list_for_each_entry(claim, &claims, node)
		if (claim->domain == pci_domain_nr(pdev->bus) && claim->bus == pdev->bus->number &&
		    claim->devfn == pdev->devfn)
			return true;
	return false;
}

static void report_claim(const struct claim *claim, const struct pci_driver *driver)
{
	struct pci_dev *pdev = pci_get_domain_bus_and_slot(claim->domain, claim->bus, claim->devfn);

	if (!pdev) {
		pr_notice("there is no device at %04x:%02x:%02x.%u; \"ngpoll list\" shows the drives\n",
			  claim->domain, claim->bus, PCI_SLOT(claim->devfn),
			  PCI_FUNC(claim->devfn));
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
	const struct claim *claim;

	list_for_each_entry(claim, &claims, node)
		report_claim(claim, driver);
	if (!bound)
		pr_notice("no drive bound: %s. Hand one over with \"ngpoll bind DRIVE\", or through its driver_override file\n",
			  ngpoll_params.devices ? "none in devices= could be taken" :
			  list_empty(&claims) ? "no NVMe controller is without a driver" :
						"none of the free controllers could be taken");
	put_device(bound);
}
