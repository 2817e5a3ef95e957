// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/pci_regs.h>
#include <linux/vfio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "device.h"
#include "sysfs.h"

#define PCI_CLASS_BRIDGE	0x0604
/* Above the interrupt window and the other ranges that platforms reserve below 4 GiB. */
#define FIRST_IOVA	(4ULL << 30)
/* Lets the IOMMU use huge pages for huge pages. */
#define IOVA_ALIGN	(2ULL << 20)
#define LARGEST_STEP	(1UL << 30)

struct vfio_range {
	uint64_t iova;
	size_t bytes;
	struct vfio_range *next;
};

static int fail_step(struct ngpoll_error *error, const char *address, const char *step)
{
	return ngpoll_fail(error, errno, "%s: VFIO could not %s: %s. The kernel's log may say more.",
			   address, step, strerror(errno));
}

static int fail_shared_group(const char *pci_dir, const char *group, struct ngpoll_error *error)
{
	char pattern[PATH_MAX], driver[NAME_MAX + 1], others[512] = "";
	glob_t members = {};
	size_t i;

	snprintf(pattern, sizeof(pattern), "/sys/kernel/iommu_groups/%s/devices/*", group);
	glob(pattern, 0, NULL, &members);
	for (i = 0; i < members.gl_pathc; i++) {
		const char *member = basename(members.gl_pathv[i]);

		/* VFIO does not mind bridges. */
		if (!strcmp(member, basename(pci_dir)) ||
		    ngpoll_sysfs_number(members.gl_pathv[i], "class", 0) >> 8 == PCI_CLASS_BRIDGE)
			continue;
		ngpoll_sysfs_link_name(members.gl_pathv[i], "driver", driver, sizeof(driver));
		ngpoll_list_add(others, sizeof(others), "%s (%s)", member,
				*driver ? driver : "no driver");
	}
	globfree(&members);
	return ngpoll_fail(error, EBUSY,
			   "%s shares IOMMU group %s with %s. Move those to vfio-pci too, or the drive to another slot.",
			   basename(pci_dir), group, others);
}

static int open_group(struct vfio_device *dev, const char *pci_dir, struct ngpoll_error *error)
{
	struct vfio_group_status status = { .argsz = sizeof(status) };
	const char *address = basename(pci_dir);
	char group[16], node[32];

	ngpoll_sysfs_link_name(pci_dir, "iommu_group", group, sizeof(group));
	snprintf(node, sizeof(node), "/dev/vfio/%s", group);
	dev->group = open(node, O_RDWR | O_CLOEXEC);
	if (dev->group < 0 && errno == EBUSY)
		return ngpoll_fail(error, EBUSY,
				   "%s: its IOMMU group, %s, is already open. Name only one drive or namespace of a group, and end any other program that uses it (fuser %s).",
				   address, group, node);
	if (dev->group < 0)
		return ngpoll_fail_open(error, errno, node);
	if (ioctl(dev->group, VFIO_GROUP_GET_STATUS, &status))
		return fail_step(error, address, "query the IOMMU group");
	if (!(status.flags & VFIO_GROUP_FLAGS_VIABLE))
		return fail_shared_group(pci_dir, group, error);
	return 0;
}

static int find_region(const struct vfio_device *dev, unsigned int index, off_t *offset,
		       size_t *size)
{
	struct vfio_region_info region = { .argsz = sizeof(region), .index = index };
	int ret = ioctl(dev->fd, VFIO_DEVICE_GET_REGION_INFO, &region);

	*offset = region.offset;
	*size = region.size;
	return ret;
}

int ngpoll_vfio_open(struct vfio_device *dev, const char *pci_dir, struct ngpoll_error *error)
{
	const char *address = basename(pci_dir);
	size_t config_size;
	int ret;

	*dev = (struct vfio_device) {
		.container = -1, .group = -1, .fd = -1, .next_iova = FIRST_IOVA,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	ret = open_group(dev, pci_dir, error);
	if (ret)
		return ret;
	dev->container = open("/dev/vfio/vfio", O_RDWR | O_CLOEXEC);
	if (dev->container < 0)
		return ngpoll_fail_open(error, errno, "/dev/vfio/vfio");
	if (ioctl(dev->group, VFIO_GROUP_SET_CONTAINER, &dev->container) ||
	    ioctl(dev->container, VFIO_SET_IOMMU, VFIO_TYPE1v2_IOMMU))
		return fail_step(error, address, "attach it to the IOMMU");
	dev->fd = ioctl(dev->group, VFIO_GROUP_GET_DEVICE_FD, address);
	if (dev->fd < 0)
		return fail_step(error, address, "open the device");
	if (find_region(dev, VFIO_PCI_CONFIG_REGION_INDEX, &dev->config_offset, &config_size) ||
	    find_region(dev, VFIO_PCI_BAR0_REGION_INDEX, &dev->bar_offset, &dev->bar_size))
		return fail_step(error, address, "find the device's registers");
	return 0;
}

void ngpoll_vfio_close(struct vfio_device *dev)
{
	struct vfio_range *next;

	for (; dev->spare; dev->spare = next) {
		next = dev->spare->next;
		free(dev->spare);
	}
	if (dev->fd >= 0)
		close(dev->fd);
	if (dev->group >= 0)
		close(dev->group);
	if (dev->container >= 0)
		close(dev->container);
}

uint64_t ngpoll_vfio_reserve(struct vfio_device *dev, size_t bytes)
{
	return __atomic_fetch_add(&dev->next_iova, roundup(bytes, IOVA_ALIGN), __ATOMIC_RELAXED);
}

/* Ranges come in few sizes, so that a spare one is likely to fit exactly. */
static size_t range_bytes(size_t bytes)
{
	size_t size = IOVA_ALIGN;

	while (size < bytes && size < LARGEST_STEP)
		size *= 2;
	return roundup(bytes, size);
}

uint64_t ngpoll_vfio_borrow(struct vfio_device *dev, size_t bytes)
{
	struct vfio_range *range, **link = &dev->spare;
	uint64_t iova;

	pthread_mutex_lock(&dev->lock);
	while ((range = *link) && range->bytes != range_bytes(bytes))
		link = &range->next;
	if (range)
		*link = range->next;
	pthread_mutex_unlock(&dev->lock);
	iova = range ? range->iova : ngpoll_vfio_reserve(dev, range_bytes(bytes));
	free(range);
	return iova;
}

/* Without memory for the record, the addresses are simply not used again. */
void ngpoll_vfio_give_back(struct vfio_device *dev, uint64_t iova, size_t bytes)
{
	struct vfio_range *range = malloc(sizeof(*range)), **link = &dev->spare;

	if (!range)
		return;
	*range = (struct vfio_range) { iova, range_bytes(bytes), NULL };
	pthread_mutex_lock(&dev->lock);
	while (*link)
		link = &(*link)->next;
	*link = range;
	pthread_mutex_unlock(&dev->lock);
}

int ngpoll_vfio_map(struct vfio_device *dev, void *memory, size_t bytes, uint64_t iova,
		    struct ngpoll_error *error)
{
	struct vfio_iommu_type1_dma_map map = {
		.argsz = sizeof(map),
		.flags = VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE,
		.vaddr = (uintptr_t)memory,
		.iova = iova,
		.size = bytes,
	};

	if (ioctl(dev->container, VFIO_IOMMU_MAP_DMA, &map))
		return ngpoll_fail_pin(error, errno, bytes);
	return 0;
}

void ngpoll_vfio_unmap(struct vfio_device *dev, uint64_t iova, size_t bytes)
{
	struct vfio_iommu_type1_dma_unmap unmap = {
		.argsz = sizeof(unmap),
		.iova = iova,
		.size = bytes,
	};

	ioctl(dev->container, VFIO_IOMMU_UNMAP_DMA, &unmap);
}

/* The legacy interrupt stays off: the admin queue would raise it, and nobody listens. */
bool ngpoll_vfio_set_master(struct vfio_device *dev, bool on)
{
	uint16_t command = htole16(PCI_COMMAND_MEMORY | PCI_COMMAND_INTX_DISABLE |
				   (on ? PCI_COMMAND_MASTER : 0));

	return pwrite(dev->fd, &command, sizeof(command), dev->config_offset + PCI_COMMAND) > 0;
}

uint32_t ngpoll_vfio_read(const struct vfio_device *dev, unsigned int reg)
{
	uint32_t value;

	if (pread(dev->fd, &value, sizeof(value), dev->bar_offset + reg) != sizeof(value))
		return ~0U;
	return le32toh(value);
}

bool ngpoll_vfio_write(const struct vfio_device *dev, unsigned int reg, uint32_t value)
{
	value = htole32(value);
	return pwrite(dev->fd, &value, sizeof(value), dev->bar_offset + reg) > 0;
}
