// SPDX-License-Identifier: GPL-2.0
/* A namespace's geometry and capabilities, from the drive's Identify pages. */
#include <nvme/types.h>

#include "engine.h"

#define MIN_LBA_SHIFT	9
#define MAX_LBA_SHIFT	24
#define SHORT_PI_SIZE	8
#define LONG_PI_SIZE	16
#define MIN_PAGE_SHIFT	12

int ngpoll_identify(struct ngpoll_ns *ns, uint8_t cns, uint8_t command_set, uint32_t nsid,
		    void *page)
{
	struct ngpoll_cmd cmd = ngpoll_cmd_identify(cns, command_set, nsid, page);
	uint64_t result;

	return ns->engine->admin(ns, &cmd, &result);
}

static int must_identify(struct ngpoll_ns *ns, uint8_t cns, uint8_t command_set, uint32_t nsid,
			 void *page, struct ngpoll_error *error)
{
	int status = ngpoll_identify(ns, cns, command_set, nsid, page);
	char text[128];

	if (!status)
		return 0;
	return ngpoll_fail(error, status < 0 ? -status : EIO,
			   "%s: Identify failed with %s. The kernel's log may say more.",
			   ns->info.path, ngpoll_status_text(status, text, sizeof(text)));
}

static uint8_t ask_command_set(struct ngpoll_ns *ns)
{
	uint8_t list[NVME_IDENTIFY_DATA_SIZE] __aligned(8) = {};
	const struct nvme_ns_id_desc *desc;
	size_t at;

	if (ngpoll_identify(ns, NVME_IDENTIFY_CNS_NS_DESC_LIST, 0, ns->info.nsid, list))
		return NGPOLL_SET_NVM;
	for (at = 0; at + sizeof(*desc) < sizeof(list); at += sizeof(*desc) + desc->nidl) {
		desc = (const void *)&list[at];
		if (desc->nidt == NVME_NIDT_CSI)
			return desc->nid[0];
	}
	return NGPOLL_SET_NVM;
}

static int read_capabilities(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	struct nvme_id_ctrl id __aligned(8) = {};
	int ret = must_identify(ns, NVME_IDENTIFY_CNS_CTRL, 0, 0, &id, error);
	unsigned int optional = le16toh(id.oncs);

	ns->has_one_controller = !(id.cmic & NVME_CTRL_CMIC_MULTI_CTRL);
	ns->info.capabilities |= NGPOLL_CAN_COMMANDS |
		(optional & NVME_CTRL_ONCS_COMPARE ? NGPOLL_CAN_COMPARE : 0) |
		(optional & NVME_CTRL_ONCS_WRITE_ZEROES ? NGPOLL_CAN_WRITE_ZEROES : 0) |
		(optional & NVME_CTRL_ONCS_DSM ? NGPOLL_CAN_DEALLOCATE : 0) |
		(optional & NVME_CTRL_ONCS_VERIFY ? NGPOLL_CAN_VERIFY : 0) |
		(optional & NVME_CTRL_ONCS_COPY ? NGPOLL_CAN_COPY : 0) |
		(id.vwc & NVME_CTRL_VWC_PRESENT ? NGPOLL_HAS_WRITE_CACHE : 0);
	return ret;
}

static void read_protection(struct ngpoll_ns *ns, unsigned int index)
{
	struct nvme_nvm_id_ns id __aligned(8) = {};
	uint32_t extension = 0;

	/* A drive without this page has only the short kind. */
	if (!ngpoll_identify(ns, NVME_IDENTIFY_CNS_CSI_NS, NGPOLL_SET_NVM, ns->info.nsid, &id))
		extension = le32toh(id.elbaf[index]);
	ns->format.protection_size = extension & NVME_NVM_ELBAF_PIF_MASK ? LONG_PI_SIZE :
									   SHORT_PI_SIZE;
	ns->format.has_storage_tag = extension & NVME_NVM_ELBAF_STS_MASK;
}

const struct ngpoll_format *ngpoll_format_of(const struct ngpoll_ns *ns)
{
	return &ns->format;
}

static int read_zones(struct ngpoll_ns *ns, unsigned int format, struct ngpoll_error *error)
{
	struct nvme_zns_id_ctrl ctrl __aligned(8) = {};
	struct nvme_zns_id_ns id __aligned(8) = {};
	struct ngpoll_info *info = &ns->info;
	int ret;

	ret = must_identify(ns, NVME_IDENTIFY_CNS_CSI_NS, NGPOLL_SET_ZONED, info->nsid, &id,
			    error) ?:
	      must_identify(ns, NVME_IDENTIFY_CNS_CSI_CTRL, NGPOLL_SET_ZONED, 0, &ctrl, error);
	info->zone_blocks = le64toh(id.lbafe[format].zsze);
	/* These count from 0, and all ones is no limit. */
	info->max_open_zones = le32toh(id.mor) + 1;
	info->max_active_zones = le32toh(id.mar) + 1;
	info->max_append = info->max_transfer;
	if (ctrl.zasl && ctrl.zasl + MIN_PAGE_SHIFT < 32)
		info->max_append = MIN(info->max_transfer, 1U << (ctrl.zasl + MIN_PAGE_SHIFT));
	return ret;
}

static int read_blocks(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	struct nvme_id_ns id __aligned(8) = {};
	struct ngpoll_info *info = &ns->info;
	int ret = must_identify(ns, NVME_IDENTIFY_CNS_NS, 0, info->nsid, &id, error);
	unsigned int index = (id.flbas & NVME_NS_FLBAS_LOWER_MASK) |
			     (id.flbas & NVME_NS_FLBAS_HIGHER_MASK) >> 1;
	const struct nvme_lbaf *format = &id.lbaf[index];

	if (ret)
		return ret;
	if (!id.nsze || format->ds < MIN_LBA_SHIFT || format->ds > MAX_LBA_SHIFT)
		return ngpoll_fail(error, ENXIO,
				   "%s: namespace %u is not attached, or has no block format. \"nvme id-ns\" shows more.",
				   info->path, info->nsid);
	info->block_size = 1U << format->ds;
	info->blocks = le64toh(id.nsze);
	info->protection_type = format->ms ? id.dps & NVME_NS_DPS_PI_MASK : 0;
	ns->format = (struct ngpoll_format) {
		.metadata_size = le16toh(format->ms),
		.extended = id.flbas & NVME_NS_FLBAS_META_EXT,
		.protection_first = id.dps & NVME_NS_DPS_PI_FIRST,
	};
	if (info->protection_type)
		read_protection(ns, index);
	/* The drive adds and strips metadata that is nothing but protection information. */
	if (ns->format.metadata_size != ns->format.protection_size)
		info->metadata_size = ns->format.metadata_size;
	info->metadata_extended = info->metadata_size && ns->format.extended;
	return info->command_set == NGPOLL_SET_ZONED ? read_zones(ns, index, error) : 0;
}

int ngpoll_read_geometry(struct ngpoll_ns *ns, int command_set, struct ngpoll_error *error)
{
	int ret = read_capabilities(ns, error);

	if (ret)
		return ret;
	ns->info.command_set = command_set < 0 ? ask_command_set(ns) : command_set;
	if (ns->info.command_set != NGPOLL_SET_NVM && ns->info.command_set != NGPOLL_SET_ZONED)
		return 0;
	return read_blocks(ns, error);
}
