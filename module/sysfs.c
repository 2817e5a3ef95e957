// SPDX-License-Identifier: GPL-2.0
/* Attributes of controllers and namespaces, under the in-tree driver's names where it has one. */
#include "ngpoll.h"

static struct ngpoll_ctrl *to_ctrl(struct device *dev)
{
	return container_of(dev, struct ngpoll_ctrl, dev);
}

static struct ngpoll_ns *to_ns(struct device *dev)
{
	return container_of(dev, struct ngpoll_ns, dev);
}

#define SHOW(name, ...)										\
static ssize_t name##_show(struct device *dev, struct device_attribute *attr, char *buf)	\
{												\
	return sysfs_emit(buf, __VA_ARGS__);							\
}												\
static DEVICE_ATTR_RO(name)

SHOW(model, "%.40s\n", to_ctrl(dev)->id->mn);
SHOW(serial, "%.20s\n", to_ctrl(dev)->id->sn);
SHOW(firmware_rev, "%.8s\n", to_ctrl(dev)->id->fr);
SHOW(address, "%s\n", pci_name(to_ctrl(dev)->pdev));
SHOW(transport, "pcie\n");
SHOW(state, "%s\n", ngpoll_ctrl_state_name(to_ctrl(dev)));
SHOW(numa_node, "%d\n", dev_to_node(&to_ctrl(dev)->pdev->dev));
SHOW(queue_count, "%u\n", to_ctrl(dev)->nr_io_queues + 1);
SHOW(poll_queues, "%u\n", to_ctrl(dev)->nr_poll_queues);
SHOW(max_transfer_bytes, "%u\n", to_ctrl(dev)->max_transfer);

static struct attribute *ctrl_attrs[] = {
	&dev_attr_model.attr,
	&dev_attr_serial.attr,
	&dev_attr_firmware_rev.attr,
	&dev_attr_address.attr,
	&dev_attr_transport.attr,
	&dev_attr_state.attr,
	&dev_attr_numa_node.attr,
	&dev_attr_queue_count.attr,
	&dev_attr_poll_queues.attr,
	&dev_attr_max_transfer_bytes.attr,
	NULL
};

static const struct attribute_group ctrl_group = { .attrs = ctrl_attrs };
const struct attribute_group *ngpoll_ctrl_groups[] = { &ctrl_group, NULL };

static u64 ns_sectors(const struct ngpoll_ns *ns)
{
	union ngpoll_format format = { .word = READ_ONCE(ns->format.word) };

	if (!(format.flags & NGPOLL_FORMAT_BLOCKS))
		return 0;
	return READ_ONCE(ns->blocks) << (format.lba_shift - 9);
}

SHOW(nsid, "%u\n", to_ns(dev)->nsid);
SHOW(size, "%llu\n", ns_sectors(to_ns(dev)));

static struct attribute *ns_attrs[] = {
	&dev_attr_nsid.attr,
	&dev_attr_size.attr,
	NULL
};

static const struct attribute_group ns_group = { .attrs = ns_attrs };
const struct attribute_group *ngpoll_ns_groups[] = { &ns_group, NULL };
