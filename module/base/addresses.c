// SPDX-License-Identifier: GPL-2.0
/* PCI addresses in parameters. As numbers, they sort in the order of lspci. */
#include "base/types.h"

static u64 pack(u32 domain, u8 bus, u8 devfn)
{
	return (u64)domain << 16 | PCI_DEVID(bus, devfn);
}

u64 ngpoll_address_of(const struct pci_dev *pdev)
{
	return pack(pci_domain_nr(pdev->bus), pdev->bus->number, pdev->devfn);
}

/* Returns the text that follows the address at the start of @text, or NULL if there is none. */
const char *ngpoll_address_parse(const char *text, u64 *address)
{
	unsigned int domain, bus, slot, function;
	int len;

	if (sscanf(text, "%x:%x:%x.%1u%n", &domain, &bus, &slot, &function, &len) != 4) {
		domain = 0;
		if (sscanf(text, "%x:%x.%1u%n", &bus, &slot, &function, &len) != 3)
			return NULL;
	}
	*address = pack(domain, bus, PCI_DEVFN(slot, function));
	return bus <= 0xff && slot <= 0x1f && function <= 7 ? text + len : NULL;
}
