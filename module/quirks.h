/* SPDX-License-Identifier: GPL-2.0 */
/* Ways in which particular controllers depart from the specification. */
#ifndef NGPOLL_QUIRKS_H
#define NGPOLL_QUIRKS_H

#include <linux/moduleparam.h>
#include <linux/pci.h>

/* Documentation/controllers.md says what each does. */
enum ngpoll_quirk {
	NGPOLL_QUIRK_DMA_48_BITS,
	NGPOLL_QUIRK_SLOW_DISABLE,
	NGPOLL_QUIRK_OLD_IDENTIFY,
	NGPOLL_QUIRK_NO_DESCRIPTORS,
	NGPOLL_QUIRK_BOGUS_IDS,
	NGPOLL_QUIRK_DEPTH_ONE,
	NGPOLL_QUIRK_ZERO_MQES,
	NGPOLL_QUIRK_SINGLE_VECTOR,
	NGPOLL_QUIRK_NO_MSI,
	NGPOLL_QUIRK_NO_GENERATION,
	NGPOLL_QUIRK_MEDIUM_PRIORITY,
	NGPOLL_QUIRK_ALIGNED_ADMIN,
	NGPOLL_QUIRK_NO_SGL,
	NGPOLL_QUIRK_UNSUPPORTED,
	NGPOLL_NR_QUIRKS
};

#define ngpoll_has_quirk(ctrl, name)	((ctrl)->quirks & BIT(NGPOLL_QUIRK_##name))

extern const struct kernel_param_ops ngpoll_quirks_ops;
/* The text of the parameter, under its lock. */
extern char *ngpoll_extra_quirks;

int ngpoll_quirks_of(const struct pci_dev *pdev, unsigned long *quirks);
int ngpoll_quirks_show(unsigned long quirks, char *page);

#endif
