/* SPDX-License-Identifier: GPL-2.0 */
/* A PCI device behind VFIO: its IOMMU domain and its first BAR. Nothing here knows NVMe. */
#ifndef NGPOLL_VFIO_DEVICE_H
#define NGPOLL_VFIO_DEVICE_H

#include <pthread.h>
#include <sys/types.h>

#include "error.h"

struct vfio_device {
	int container, group, fd;
	off_t config_offset, bar_offset;
	size_t bar_size;
	uint64_t next_iova;
	pthread_mutex_t lock;	/* covers @spare */
	struct vfio_range *spare;
};

/* After a failure too, ngpoll_vfio_close() cleans up. */
int ngpoll_vfio_open(struct vfio_device *dev, const char *pci_dir, struct ngpoll_error *error);
void ngpoll_vfio_close(struct vfio_device *dev);

/* Addresses that nothing has had, so that a late transfer faults and lands in no new memory. */
uint64_t ngpoll_vfio_reserve(struct vfio_device *dev, size_t bytes);
/* A pool's regions may come and go without end, so they use addresses again, the oldest first. */
uint64_t ngpoll_vfio_borrow(struct vfio_device *dev, size_t bytes);
void ngpoll_vfio_give_back(struct vfio_device *dev, uint64_t iova, size_t bytes);
/* Let the device reach @memory. The range is contiguous for it, wherever the pages are. */
int ngpoll_vfio_map(struct vfio_device *dev, void *memory, size_t bytes, uint64_t iova,
		    struct ngpoll_error *error);
void ngpoll_vfio_unmap(struct vfio_device *dev, uint64_t iova, size_t bytes);
bool ngpoll_vfio_set_master(struct vfio_device *dev, bool on);

/* These use system calls, so a device that has gone reads as all ones and raises no signal. */
uint32_t ngpoll_vfio_read(const struct vfio_device *dev, unsigned int reg);
bool ngpoll_vfio_write(const struct vfio_device *dev, unsigned int reg, uint32_t value);

#endif
