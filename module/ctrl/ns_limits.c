// SPDX-License-Identifier: GPL-2.0
/* What a block device must know of a namespace, beyond the format that passthrough needs. */
#include "ctrl/internal.h"

#define HAS_SIZE_HINTS		BIT(4)		/* NSFEAT */
#define DEALLOCATED_READS_AS	GENMASK(2, 0)	/* DLFEAT */
#define READS_AS_ZEROES		1
#define ZEROES_TAKE_DEAC	BIT(3)

/* An Identify page that the drive refuses with Do Not Retry is not an error. */
static int failure_of(int status)
{
	return ngpoll_can_retry(status) ? -EAGAIN : min(status, 0);
}

/*
 * The page is optional, and some drives refuse it without Do Not Retry. So each firmware is asked
 * once, and any NVMe error means no limits.
 */
int ngpoll_ns_limits_read_dataless(struct ngpoll_ctrl *ctrl, void *buffer)
{
	struct nvme_command sqe = ngpoll_identify_command(NVME_ID_CNS_CS_CTRL, 0, NVME_CSI_NVM);
	const struct nvme_id_ctrl_nvm *id = buffer;
	int ret;

	lockdep_assert_held(&ctrl->scan_lock);
	if (ctrl->version < NVME_VS(1, 4, 0) ||
	    (ctrl->dataless_asked &&
	     !memcmp(ctrl->dataless_firmware, ctrl->id->fr, sizeof(ctrl->id->fr))))
		return 0;
	memcpy(ctrl->dataless_firmware, ctrl->id->fr, sizeof(ctrl->id->fr));
	ret = ngpoll_admin_once(ctrl, &sqe, buffer, NVME_IDENTIFY_DATA_SIZE, NULL);
	ctrl->dataless_asked = ret >= 0;
	if (ret)
		return min(ret, 0);
	ctrl->dataless.discard_blocks = le32_to_cpu(id->dmrsl);
	ctrl->dataless.discard_ranges = id->dmrl;
	ctrl->dataless.zeroes_order = id->wzsl;
	return 0;
}

static u32 atomic_blocks(const struct ngpoll_ctrl *ctrl, const struct nvme_id_ns *id)
{
	/* With an offset, an aligned write may still straddle a boundary. */
	if (id->nabo)
		return 1;
	if (id->nsfeat & NVME_NS_FEAT_ATOMICS && id->nawupf)
		return le16_to_cpu(id->nawupf) + 1;
	return le16_to_cpu(ctrl->id->awupf) + 1;
}

void ngpoll_ns_limits_take(const struct ngpoll_ctrl *ctrl, const struct nvme_id_ns *id,
			   struct ngpoll_ns_limits *limits)
{
	u16 commands = le16_to_cpu(ctrl->id->oncs);
	bool has_hints = id->nsfeat & HAS_SIZE_HINTS;

	limits->atomic_write = atomic_blocks(ctrl, id);
	/* The controller's AWUPF is not promised, since it may count blocks of another format. */
	if (id->nsfeat & NVME_NS_FEAT_ATOMICS && id->nawupf) {
		limits->promised_atomic = limits->atomic_write;
		limits->atomic_boundary = id->nabspf ? le16_to_cpu(id->nabspf) + 1 : 0;
	}
	limits->preferred_write = has_hints ? le16_to_cpu(id->npwg) + 1 : 1;
	limits->optimal_write = has_hints && id->nows ? le16_to_cpu(id->nows) + 1 : 0;
	limits->preferred_discard = has_hints ?
				    max(le16_to_cpu(id->npdg), le16_to_cpu(id->npda)) + 1 : 1;
	limits->boundary = le16_to_cpu(id->noiob);
	limits->dataless = ctrl->dataless;
	limits->read_only = id->nsattr & NVME_NS_ATTR_RO;
	limits->caches_writes = ctrl->id->vwc & NVME_CTRL_VWC_PRESENT;
	limits->discards = commands & NVME_CTRL_ONCS_DSM;
	limits->writes_zeroes = commands & NVME_CTRL_ONCS_WRITE_ZEROES &&
				!ngpoll_has_quirk(ctrl, NO_WRITE_ZEROES);
	limits->zeroes_may_deallocate = (id->dlfeat & DEALLOCATED_READS_AS) == READS_AS_ZEROES &&
					id->dlfeat & ZEROES_TAKE_DEAC;
	if (id->lbaf[nvme_lbaf_index(id->flbas)].ms)
		limits->pi_type = id->dps & NVME_NS_DPS_PI_MASK;
	limits->pi_first = id->dps & NVME_NS_DPS_PI_FIRST;
}

/* A drive that refuses these pages loses only its block device. */
int ngpoll_ns_limits_read_zones(struct ngpoll_ctrl *ctrl, u32 nsid, unsigned int lbaf,
				struct ngpoll_ns_limits *limits, void *buffer)
{
	const struct nvme_id_ctrl_zns *controller = buffer;
	const struct nvme_id_ns_zns *id = buffer;
	int ret;

	ret = ngpoll_identify(ctrl, NVME_ID_CNS_CS_CTRL, 0, NVME_CSI_ZNS, buffer);
	if (ret)
		return failure_of(ret);
	limits->append_order = controller->zasl;

	ret = ngpoll_identify(ctrl, NVME_ID_CNS_CS_NS, nsid, NVME_CSI_ZNS, buffer);
	/* The block layer cannot follow zones that change their capacity or close by themselves. */
	if (ret || id->zoc)
		return failure_of(ret);
	limits->zone_size = le64_to_cpu(id->lbafe[lbaf].zsze);
	/* MOR and MAR are zero-based, and all ones, for no limit, wraps to 0. */
	limits->open_zones = le32_to_cpu(id->mor) + 1;
	limits->active_zones = le32_to_cpu(id->mar) + 1;
	return 0;
}
