// SPDX-License-Identifier: GPL-2.0
/* Attributes of controllers and namespaces, under the in-tree driver's names where it has one. */
#include "ctrl/ctrl.h"
#include "diag/diag.h"

static struct ngpoll_ctrl *to_ctrl(struct device *dev)
{
	return container_of(dev, struct ngpoll_ctrl, dev);
}

/* For a character node's device, or a disk's. */
static struct ngpoll_ns *to_ns(struct device *dev)
{
	return dev_get_drvdata(dev);
}

static const struct ngpoll_ns_ids *ids_of(struct device *dev)
{
	static const struct ngpoll_ns_ids none;

	return to_ns(dev)->ids_duplicate ? &none : &to_ns(dev)->ids;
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
SHOW(max_io_queues, "%u\n", READ_ONCE(to_ctrl(dev)->max_io_queues));
SHOW(poll_queues, "%u\n", to_ctrl(dev)->nr_poll_queues);
SHOW(dedicated_queues, "%u\n", to_ctrl(dev)->max_leases);
SHOW(open_files, "%d\n", atomic_read(&to_ctrl(dev)->open_files));
SHOW(resets, "%lu\n", READ_ONCE(to_ctrl(dev)->recovery.halts));
SHOW(max_transfer_bytes, "%u\n", to_ctrl(dev)->max_transfer);
SHOW(cntlid, "%u\n", le16_to_cpu(to_ctrl(dev)->id->cntlid));
SHOW(subsysnqn, "%.223s\n", to_ctrl(dev)->id->subnqn);
SHOW(sqsize, "%u\n", to_ctrl(dev)->io_queues[0]->depth - 1);

static ssize_t quirks_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return ngpoll_quirks_show(to_ctrl(dev)->quirks, buf);
}
static DEVICE_ATTR_RO(quirks);

static ssize_t reset_controller_store(struct device *dev, struct device_attribute *attr,
				      const char *buf, size_t count)
{
	return ngpoll_reset(to_ctrl(dev), false) ?: (ssize_t)count;
}
static DEVICE_ATTR_WO(reset_controller);

static ssize_t rescan_controller_store(struct device *dev, struct device_attribute *attr,
				       const char *buf, size_t count)
{
	return ngpoll_rescan(to_ctrl(dev)) ?: (ssize_t)count;
}
static DEVICE_ATTR_WO(rescan_controller);

static struct attribute *ctrl_attrs[] = {
	&dev_attr_reset_controller.attr,
	&dev_attr_rescan_controller.attr,
	&dev_attr_quirks.attr,
	&dev_attr_cntlid.attr,
	&dev_attr_subsysnqn.attr,
	&dev_attr_sqsize.attr,
	&dev_attr_model.attr,
	&dev_attr_serial.attr,
	&dev_attr_firmware_rev.attr,
	&dev_attr_address.attr,
	&dev_attr_transport.attr,
	&dev_attr_state.attr,
	&dev_attr_numa_node.attr,
	&dev_attr_queue_count.attr,
	&dev_attr_max_io_queues.attr,
	&dev_attr_poll_queues.attr,
	&dev_attr_dedicated_queues.attr,
	&dev_attr_open_files.attr,
	&dev_attr_resets.attr,
	&dev_attr_max_transfer_bytes.attr,
	NULL
};

static const struct attribute_group ctrl_group = { .attrs = ctrl_attrs };
const struct attribute_group *ngpoll_ctrl_groups[] = { &ctrl_group, NULL };

static union ngpoll_format format_of(struct device *dev)
{
	return (union ngpoll_format) { .word = READ_ONCE(to_ns(dev)->format.word) };
}

static u64 lba_bytes(struct device *dev)
{
	union ngpoll_format format = format_of(dev);

	return format.flags & NGPOLL_FORMAT_BLOCKS ? BIT_ULL(format.lba_shift) : 0;
}

#define is_set(id)	memchr_inv(&(id), 0, sizeof(id))

static int without_padding(const char *text, int len)
{
	while (len && (text[len - 1] == ' ' || !text[len - 1]))
		len--;
	return len;
}

static ssize_t wwid_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	const struct ngpoll_ns *ns = to_ns(dev);
	const struct nvme_id_ctrl *id = ns->ctrl->id;
	const struct ngpoll_ns_ids *ids = ids_of(dev);

	if (is_set(ids->uuid))
		return sysfs_emit(buf, "uuid.%pU\n", &ids->uuid);
	if (is_set(ids->nguid))
		return sysfs_emit(buf, "eui.%16phN\n", ids->nguid);
	if (is_set(ids->eui))
		return sysfs_emit(buf, "eui.%8phN\n", ids->eui);
	return sysfs_emit(buf, "nvme.%04x-%*phN-%*phN-%08x\n", le16_to_cpu(id->vid),
			  without_padding(id->sn, sizeof(id->sn)), id->sn,
			  without_padding(id->mn, sizeof(id->mn)), id->mn, ns->nsid);
}
static DEVICE_ATTR_RO(wwid);

SHOW(nsid, "%u\n", to_ns(dev)->nsid);
SHOW(csi, "%u\n", format_of(dev).csi);
SHOW(size, "%llu\n", READ_ONCE(to_ns(dev)->blocks) * (lba_bytes(dev) >> SECTOR_SHIFT));
SHOW(metadata_bytes, "%u\n", format_of(dev).metadata_size);
SHOW(ro, "%d\n", format_of(dev).read_only);
SHOW(uuid, "%pU\n", &to_ns(dev)->ids.uuid);
SHOW(nguid, "%pU\n", to_ns(dev)->ids.nguid);
SHOW(eui, "%8ph\n", to_ns(dev)->ids.eui);
SHOW(logical_block_size, "%llu\n", lba_bytes(dev));
SHOW(max_hw_sectors_kb, "%u\n", to_ns(dev)->ctrl->max_transfer >> 10);

static struct attribute *ns_attrs[] = {
	&dev_attr_nsid.attr,
	&dev_attr_csi.attr,
	&dev_attr_metadata_bytes.attr,
	&dev_attr_wwid.attr,
	&dev_attr_uuid.attr,
	&dev_attr_nguid.attr,
	&dev_attr_eui.attr,
	NULL
};

static umode_t ns_attr_mode(struct kobject *kobj, struct attribute *attr, int index)
{
	const struct ngpoll_ns_ids *ids = ids_of(kobj_to_dev(kobj));

	if ((attr == &dev_attr_uuid.attr && !is_set(ids->uuid)) ||
	    (attr == &dev_attr_nguid.attr && !is_set(ids->nguid)) ||
	    (attr == &dev_attr_eui.attr && !is_set(ids->eui)))
		return 0;
	return attr->mode;
}

static struct attribute *geometry_attrs[] = {
	&dev_attr_logical_block_size.attr,
	&dev_attr_max_hw_sectors_kb.attr,
	NULL
};

/* The block layer creates these attributes for a disk itself. */
static struct attribute *disk_like_attrs[] = {
	&dev_attr_size.attr,
	&dev_attr_ro.attr,
	NULL
};

static const struct attribute_group disk_like_group = { .attrs = disk_like_attrs };
static const struct attribute_group ns_group = { .attrs = ns_attrs, .is_visible = ns_attr_mode };
static const struct attribute_group geometry_group = { .name = "queue", .attrs = geometry_attrs };
const struct attribute_group *ngpoll_ns_groups[] = {
	&ns_group, &disk_like_group, &geometry_group, NULL
};
const struct attribute_group *ngpoll_disk_groups[] = { &ns_group, NULL };
