// SPDX-License-Identifier: GPL-2.0
/* The register sequences that start and stop a controller. */
#include <linux/io-64-nonatomic-lo-hi.h>
#include <linux/iopoll.h>

#include "ctrl/internal.h"

#define MIN_SHUTDOWN_SECONDS	5
#define MAX_SHUTDOWN_SECONDS	60
#define LINK_SETTLE_MS		1000
#define PRESENCE_POLL_US	(100 * USEC_PER_MSEC)
#define CAP_QUEUE_SIZE		GENMASK_ULL(15, 0)
#define CAP_TIMEOUT		GENMASK_ULL(31, 24)

u32 ngpoll_regs_status(const struct ngpoll_ctrl *ctrl)
{
	return ngpoll_inject_presence(ngpoll_inject_status(readl(ctrl->bar + NVME_REG_CSTS)));
}

static void read_capabilities(struct ngpoll_ctrl *ctrl)
{
	u64 cap = lo_hi_readq(ctrl->bar + NVME_REG_CAP);

	if (ngpoll_has_quirk(ctrl, ZERO_MQES) && !NVME_CAP_MQES(cap))
		cap |= NGPOLL_ASSUMED_MQES;
	ctrl->cap = cap;
}

/* CAP.TO may depend on CC, and CAP.MQES on the firmware. The rest stays as probe has checked it. */
static void follow_capabilities(struct ngpoll_ctrl *ctrl)
{
	u32 now = ngpoll_inject_capabilities(readl(ctrl->bar + NVME_REG_CAP));
	u64 fields = CAP_TIMEOUT | (NVME_CAP_MQES(now) ? CAP_QUEUE_SIZE : 0);

	ctrl->cap = (ctrl->cap & ~fields) | (now & fields);
}

static void write_cc(struct ngpoll_ctrl *ctrl, u32 cc)
{
	ctrl->cc = cc;
	writel(cc, ctrl->bar + NVME_REG_CC);
	ngpoll_inject_configured(cc);
}

static int await_status(struct ngpoll_ctrl *ctrl, u32 mask, u32 value, u64 timeout_us,
			const char *what)
{
	u32 csts;
	int ret;

	/* All ones may be a link in recovery, unless the PCI core knows better. */
	ret = read_poll_timeout(ngpoll_regs_status, csts,
				csts == ~0U ? pci_channel_offline(ctrl->pdev) :
					      (csts & mask) == value,
				USEC_PER_MSEC, timeout_us, false, ctrl);
	if (csts == ~0U)
		return -ENODEV;
	if (ret)
		dev_err(&ctrl->dev, "the controller did not %s within %llu ms (CSTS %#x)\n", what,
			div_u64(timeout_us, USEC_PER_MSEC), csts);
	return ret;
}

static u64 ready_timeout_us(const struct ngpoll_ctrl *ctrl)
{
	u32 half_seconds = NVME_CAP_TIMEOUT(ctrl->cap);
	u32 crto = ctrl->cap & NVME_CAP_CRMS_CRWMS ? readl(ctrl->bar + NVME_REG_CRTO) : 0;

	if (crto != ~0U)
		half_seconds = max(half_seconds, NVME_CRTO_CRWMT(crto));
	return (u64)(half_seconds + 1) * 500 * USEC_PER_MSEC;
}

static bool is_present(const struct ngpoll_ctrl *ctrl)
{
	return !pci_channel_offline(ctrl->pdev) && pci_device_is_present(ctrl->pdev);
}

static bool answers(const struct ngpoll_ctrl *ctrl)
{
	return is_present(ctrl) && ngpoll_inject_presence(readl(ctrl->bar + NVME_REG_CSTS)) != ~0U;
}

/* Gives a silent device its ready timeout to answer, unless the previous wait timed out too. */
static bool is_reachable(struct ngpoll_ctrl *ctrl)
{
	bool back = answers(ctrl);

	if (!back && !ctrl->recovery.unreachable)
		read_poll_timeout(answers, back, back || pci_channel_offline(ctrl->pdev),
				  PRESENCE_POLL_US, ready_timeout_us(ctrl), false, ctrl);
	ctrl->recovery.unreachable = !back;
	return back;
}

static int clear_enable(struct ngpoll_ctrl *ctrl)
{
	write_cc(ctrl, ctrl->cc & ~(NVME_CC_ENABLE | NVME_CC_SHN_MASK));
	if (ngpoll_has_quirk(ctrl, SLOW_DISABLE))
		msleep(NGPOLL_SLOW_DISABLE_MS);
	return await_status(ctrl, NVME_CSTS_RDY, 0, ready_timeout_us(ctrl), "stop");
}

/* Resets the PCI function too if that is asked for, or if the controller will not stop. */
int ngpoll_regs_disable(struct ngpoll_ctrl *ctrl, bool reset_function)
{
	struct pci_dev *pdev = ctrl->pdev;
	int ret = is_reachable(ctrl) ? clear_enable(ctrl) : -ENODEV;

	if (ret == -ENODEV || (!ret && !reset_function) || pcie_reset_flr(pdev, PCI_RESET_PROBE))
		return ret;
	dev_warn(&ctrl->dev, "resetting the PCI function\n");
	pci_clear_master(pdev);
	pci_save_state(pdev);
	ret = pcie_reset_flr(pdev, PCI_RESET_DO_RESET);
	pci_restore_state(pdev);
	return ret ?: clear_enable(ctrl);
}

int ngpoll_regs_enable(struct ngpoll_ctrl *ctrl)
{
	bool has_command_sets = NVME_CAP_CSS(ctrl->cap) & NVME_CAP_CSS_CSI;
	struct ngpoll_queue *admin = ctrl->admin;
	int ret;

	if (!is_reachable(ctrl))
		return -ENODEV;
	/* Saved for slot_reset(), because a reset of the link gives no warning. */
	pci_save_state(ctrl->pdev);
	pci_set_master(ctrl->pdev);
	if (NVME_CAP_NSSRC(ctrl->cap) && ngpoll_regs_status(ctrl) & NVME_CSTS_NSSRO)
		writel(NVME_CSTS_NSSRO, ctrl->bar + NVME_REG_CSTS);
	writel((admin->depth - 1) << 16 | (admin->depth - 1), ctrl->bar + NVME_REG_AQA);
	lo_hi_writeq(admin->sq_addr, ctrl->bar + NVME_REG_ASQ);
	lo_hi_writeq(admin->cq_addr, ctrl->bar + NVME_REG_ACQ);
	write_cc(ctrl, (has_command_sets ? NVME_CC_CSS_CSI : NVME_CC_CSS_NVM) |
		       NVME_CC_IOSQES | NVME_CC_IOCQES);
	follow_capabilities(ctrl);
	write_cc(ctrl, ctrl->cc | NVME_CC_ENABLE);
	ret = await_status(ctrl, NVME_CSTS_RDY, NVME_CSTS_RDY, ready_timeout_us(ctrl), "start");
	/* New firmware may only just have started. */
	if (!ret)
		follow_capabilities(ctrl);
	return ret;
}

/* Have the drive write its cache back, if it is in a state to. */
int ngpoll_regs_shut_down(struct ngpoll_ctrl *ctrl)
{
	u64 timeout_us = clamp_t(u64, le32_to_cpu(ctrl->id->rtd3e),
				 MIN_SHUTDOWN_SECONDS * USEC_PER_SEC,
				 MAX_SHUTDOWN_SECONDS * USEC_PER_SEC);

	if (!(ctrl->cc & NVME_CC_ENABLE) || !is_reachable(ctrl) ||
	    (ngpoll_regs_status(ctrl) & (NVME_CSTS_CFS | NVME_CSTS_RDY)) != NVME_CSTS_RDY)
		return -EIO;
	write_cc(ctrl, ctrl->cc | NVME_CC_SHN_NORMAL);
	return await_status(ctrl, NVME_CSTS_SHST_MASK, NVME_CSTS_SHST_CMPLT, timeout_us,
			    "shut down");
}

int ngpoll_regs_probe(struct ngpoll_ctrl *ctrl)
{
	if (ngpoll_regs_status(ctrl) == ~0U)
		return dev_err_probe(&ctrl->pdev->dev, -ENXIO, "the device does not answer\n");
	read_capabilities(ctrl);
	ctrl->version = ngpoll_has_quirk(ctrl, OLD_IDENTIFY) ? NVME_VS(1, 0, 0) :
							       readl(ctrl->bar + NVME_REG_VS);
	ctrl->cc = readl(ctrl->bar + NVME_REG_CC);

	if (NVME_CAP_MPSMIN(ctrl->cap))
		return dev_err_probe(&ctrl->pdev->dev, -EOPNOTSUPP,
				     "the controller does not take 4 KiB pages\n");
	if (!NVME_CAP_MQES(ctrl->cap) ||
	    pci_resource_len(ctrl->pdev, 0) < NVME_REG_DBS + (8 << NVME_CAP_STRIDE(ctrl->cap)))
		return dev_err_probe(&ctrl->pdev->dev, -EOPNOTSUPP,
				     "the controller has no room for a queue (CAP %#llx)\n",
				     ctrl->cap);
	return 0;
}

/* Afterwards, even a broken device cannot reach memory. */
void ngpoll_regs_stop_dma(struct ngpoll_ctrl *ctrl)
{
	pci_clear_master(ctrl->pdev);
	/* The read's completion cannot pass the writes that the device posted earlier. */
	readl(ctrl->bar + NVME_REG_CSTS);
}

/* The link goes down, and the function comes back without its PCI configuration. */
void ngpoll_regs_reset_subsystem(struct ngpoll_ctrl *ctrl)
{
	u64 timeout_us = ready_timeout_us(ctrl);
	struct pci_dev *pdev = ctrl->pdev;
	bool back;

	if (!is_reachable(ctrl))
		return;
	pci_save_state(pdev);
	writel(NVME_SUBSYS_RESET, ctrl->bar + NVME_REG_NSSR);
	msleep(LINK_SETTLE_MS);
	read_poll_timeout(is_present, back, back || pci_channel_offline(pdev), PRESENCE_POLL_US,
			  timeout_us, false, ctrl);
	if (back)
		pci_restore_state(pdev);
}
