/* SPDX-License-Identifier: GPL-2.0 */
/* The top layer: loading, probing and removal. */
#ifndef NGPOLL_DRIVER_H
#define NGPOLL_DRIVER_H

#include <linux/pci.h>

/* binding.c */
int ngpoll_binding_init(void);
void ngpoll_binding_exit(void);
bool ngpoll_binding_includes(const struct pci_dev *pdev);
void ngpoll_binding_report(struct pci_driver *driver);

/* pci.c */
extern struct pci_driver ngpoll_pci_driver;
int ngpoll_pci_register(void);

#endif
