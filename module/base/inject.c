// SPDX-License-Identifier: GPL-2.0
/* Fault injection, on every drive at once. Documentation/testing.md describes the parameters. */
#include <linux/delay.h>
#include <linux/hash.h>
#include <linux/module.h>

#include "base/types.h"

/* A countdown: each time the fault can occur, the parameter drops by one. */
#define COUNT(name)							\
static atomic_t name;							\
module_param_named(inject_##name, name.counter, int, 0644)

#define SETTING(name)							\
static unsigned int name;						\
module_param_named(inject_##name, name, uint, 0644)

COUNT(failure);
COUNT(lost);
COUNT(late);
COUNT(repeated);
COUNT(stale);
COUNT(unknown);
COUNT(fatal);
COUNT(never_ready);
COUNT(never_stops);
COUNT(not_ready);
COUNT(io_not_ready);
COUNT(refusals);
COUNT(absent);
COUNT(admin_success);
SETTING(shortage);
SETTING(refused_opcode);
SETTING(refused_cns);
SETTING(final);
SETTING(nsid);
SETTING(mdts);
SETTING(no_sgl);
SETTING(on_admin);
SETTING(late_ms);
SETTING(queues);
SETTING(lies);
SETTING(host_memory);
SETTING(protected);
SETTING(blocks);
SETTING(event);
SETTING(paused_ms);
SETTING(start_ms);
SETTING(mqes);
SETTING(firmware);
SETTING(apst);
SETTING(sensors);
SETTING(atomic_blocks);
SETTING(atomic_boundary);

static u32 forced_on, forced_off;
static unsigned long paused_until;
static u32 last_cc;

static bool take(atomic_t *count)
{
	return atomic_dec_if_positive(count) >= 0;
}

bool ngpoll_inject_failure(void)
{
	return READ_ONCE(shortage) || !atomic_dec_if_positive(&failure);
}

/* ngpoll_bulk_reap() leaves these faults to reap() in queue/queue.c. */
bool ngpoll_inject_armed(void)
{
	return atomic_read(&lost) || atomic_read(&late) || atomic_read(&repeated) ||
	       atomic_read(&io_not_ready);
}

static bool is_target(u16 qid)
{
	return !qid == !!READ_ONCE(on_admin);
}

/* Changes the CQ entry in place, so that every reaper sees the same fault. */
u16 ngpoll_inject_id(u16 qid, struct nvme_completion *cqe)
{
	u16 *id = &cqe->command_id;

	if (is_target(qid) && take(&stale))
		*id -= NGPOLL_MAX_DEPTH;
	else if (is_target(qid) && take(&unknown))
		*id = U16_MAX;
	else if (!qid && take(&admin_success))
		cqe->status &= cpu_to_le16(1);
	else if (qid && take(&io_not_ready))
		cqe->status |= cpu_to_le16(NVME_SC_NS_NOT_READY << 1);
	return *id;
}

bool ngpoll_inject_hides(u16 qid, struct ngpoll_replay *replay, const struct nvme_completion *cqe)
{
	bool is_late;

	if (!is_target(qid))
		return false;
	if (take(&lost))
		return true;
	if (replay->pending)
		return false;
	is_late = take(&late);
	*replay = (struct ngpoll_replay) {
		.cqe = *cqe,
		.due = jiffies + (is_late ? msecs_to_jiffies(READ_ONCE(late_ms)) : 0),
		.pending = is_late || take(&repeated),
	};
	return is_late;
}

const struct nvme_completion *ngpoll_inject_replay(struct ngpoll_replay *replay)
{
	if (!replay->pending || time_is_after_jiffies(replay->due))
		return NULL;
	replay->pending = false;
	return &replay->cqe;
}

void ngpoll_inject_rewound(struct ngpoll_replay *replay)
{
	replay->pending = false;
}

/* A fault in the status register lasts until the next write of CC. */
void ngpoll_inject_configured(u32 cc)
{
	bool enabled = cc & NVME_CC_ENABLE, changed = (cc ^ last_cc) & NVME_CC_ENABLE;

	forced_off = changed && enabled && take(&never_ready) ? NVME_CSTS_RDY : 0;
	forced_on = !enabled && take(&never_stops) ? NVME_CSTS_RDY : 0;
	last_cc = cc;
	if (enabled && !(cc & NVME_CC_SHN_MASK) && READ_ONCE(start_ms))
		msleep(start_ms);
}

u32 ngpoll_inject_status(u32 csts)
{
	if (csts & NVME_CSTS_RDY && take(&fatal))
		forced_on |= NVME_CSTS_CFS;
	if (paused_until && time_is_after_jiffies(paused_until))
		csts |= NVME_CSTS_PP;
	return (csts | forced_on) & ~forced_off;
}

u32 ngpoll_inject_presence(u32 csts)
{
	return take(&absent) ? ~0U : csts;
}

u32 ngpoll_inject_capabilities(u32 cap)
{
	return READ_ONCE(mqes) ? (cap & ~U16_MAX) | (u16)mqes : cap;
}

u32 ngpoll_inject_event(u32 real)
{
	paused_until = jiffies + msecs_to_jiffies(READ_ONCE(paused_ms));
	return READ_ONCE(event) ?: real;
}

static void tell_lies(u8 *data, u32 len, u32 salt)
{
	u32 i, seed = READ_ONCE(lies);

	for (i = 0; i < len; i++) {
		u32 dice = hash_64(hash_64((u64)seed << 32 | (salt << 12 ^ i), 32), 32);

		/* From one byte in 2 to one in 256 becomes 0, all ones or anything. */
		if (!(dice >> 16 & GENMASK(seed % 8, 0)))
			data[i] = dice & 1 ? dice >> 8 : dice & 2 ? U8_MAX : 0;
	}
}

static void alter_namespace(struct nvme_id_ns *id)
{
	if (READ_ONCE(protected))
		id->nsattr |= NVME_NS_ATTR_RO;
	if (READ_ONCE(blocks))
		id->nsze = cpu_to_le64(blocks);
	if (READ_ONCE(atomic_blocks)) {
		id->nsfeat |= NVME_NS_FEAT_ATOMICS;
		id->nawupf = cpu_to_le16(atomic_blocks - 1);
		id->nabspf = cpu_to_le16(atomic_boundary ? atomic_boundary - 1 : 0);
	}
}

static void alter_controller(struct nvme_id_ctrl *id)
{
	if (READ_ONCE(host_memory)) {
		id->hmpre = cpu_to_le32(host_memory);
		id->hmmin = cpu_to_le32(host_memory / 2);
	}
	id->mdts = READ_ONCE(mdts) ?: id->mdts;
	if (READ_ONCE(no_sgl))
		id->sgls = 0;
	id->fr[0] += READ_ONCE(firmware);
	if (READ_ONCE(apst)) {
		id->apsta = 1;
		id->npss = 2;
		id->psd[1].flags = NVME_PS_FLAGS_NON_OP_STATE;
		id->psd[1].exit_lat = cpu_to_le32(2000);
		id->psd[2].flags = NVME_PS_FLAGS_NON_OP_STATE;
		id->psd[2].exit_lat = cpu_to_le32(40000);
	}
}

static void alter_health(struct nvme_smart_log *log)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(log->temp_sensor); i++)
		if (READ_ONCE(sensors) & BIT(i))
			log->temp_sensor[i] = cpu_to_le16(301 + i);
}

/* QEMU has no APST, so the log shows what it was sent. */
static int accept_power_table(const struct nvme_command *sqe, const __le64 *entries)
{
	pr_info(KBUILD_MODNAME ": APST %u: %llx %llx %llx\n", le32_to_cpu(sqe->features.dword11),
		le64_to_cpu(entries[0]), le64_to_cpu(entries[1]), le64_to_cpu(entries[2]));
	return 0;
}

static int refusal(int status)
{
	return status | (READ_ONCE(final) ? NVME_STATUS_DNR : 0);
}

/* Returns the error status to fake for one of the driver's own admin commands, or 0. */
int ngpoll_inject_refusal(const struct nvme_command *sqe)
{
	if (sqe->common.opcode != READ_ONCE(refused_opcode) ||
	    (READ_ONCE(refused_cns) && sqe->identify.cns != refused_cns))
		return 0;
	return take(&refusals) ? refusal(NVME_SC_INTERNAL) : 0;
}

/* Alters what one of the driver's own admin commands returned, and returns its status. */
int ngpoll_inject_reply(const struct nvme_command *sqe, int status, u64 *result, u8 *data, u32 len)
{
	u32 cdw10 = le32_to_cpu(sqe->common.cdw10), most = READ_ONCE(queues);
	u8 opcode = sqe->common.opcode;

	if (opcode == nvme_admin_set_features) {
		if (cdw10 == NVME_FEAT_AUTO_PST && status > 0 && READ_ONCE(apst))
			return accept_power_table(sqe, (const void *)data);
		if (cdw10 == NVME_FEAT_NUM_QUEUES && most)
			*result = (most - 1) << 16 | (most - 1);
		return cdw10 == NVME_FEAT_HOST_MEM_BUF && status > 0 && READ_ONCE(host_memory) ?
		       0 : status;
	}
	if (opcode == nvme_admin_identify && cdw10 == NVME_ID_CNS_CTRL)
		alter_controller((void *)data);
	if (opcode == nvme_admin_identify && cdw10 == NVME_ID_CNS_NS) {
		if (ngpoll_nsid_covers(READ_ONCE(nsid) ?: NVME_NSID_ALL,
				       le32_to_cpu(sqe->common.nsid)) && take(&not_ready))
			return refusal(NVME_SC_NS_NOT_READY);
		alter_namespace((void *)data);
	}
	if (opcode == nvme_admin_get_log_page && sqe->get_log_page.lid == NVME_LOG_SMART)
		alter_health((void *)data);
	if (READ_ONCE(lies))
		tell_lies(data, len, cdw10);
	return status;
}
