// SPDX-License-Identifier: GPL-2.0
/* Writing a suite's name to the parameter unit_test runs it. The log says how it went. */
#include <linux/cred.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "unit.h"

#define SEED			2026
#define MAX_FAILURES_SHOWN	10

static const struct {
	const char *name;
	void (*run)(struct unit *t);
} suites[] = {
	{ "backlog", unit_backlog }, { "budget", unit_budget }, { "cache", unit_cache },
	{ "dma", unit_dma }, { "lengths", unit_lengths }, { "plans", unit_plans },
	{ "policy", unit_policy }, { "queue", unit_queue }, { "state", unit_state },
};

bool unit_expect(struct unit *t, long long got, long long wanted, const char *what,
		 const char *label, const char *file, int line)
{
	t->checks++;
	if (got != wanted && t->failures++ < MAX_FAILURES_SHOWN)
		pr_err("unit: %s:%d: %s: %s is %lld, not %lld\n", file, line, label, what, got,
		       wanted);
	return got == wanted;
}

/* Act, and have opened the file, with or without CAP_SYS_ADMIN. */
void unit_become(struct unit *t, bool admin)
{
	rcu_assign_pointer(current->cred, admin ? t->admin : t->user);
	t->file.admin_cred = admin ? t->admin : NULL;
}

static void free_function(struct device *dev)
{
	kfree(to_pci_dev(dev));
}

static struct ngpoll_ctrl *new_controller(void *registers)
{
	struct pci_dev *pdev = kzalloc(sizeof(*pdev), GFP_KERNEL);
	struct ngpoll_ctrl *ctrl = NULL;

	if (!pdev)
		return NULL;
	device_initialize(&pdev->dev);
	pdev->dev.release = free_function;
	if (!dev_set_name(&pdev->dev, "stand-in") &&
	    !dma_coerce_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64)))
		ctrl = ngpoll_ctrl_alloc(pdev, (void __force __iomem *)registers, 0);
	put_device(&pdev->dev);
	return ctrl;
}

static void run(struct unit *t, unsigned int suite)
{
	t->ctrl->max_transfer = UNIT_MAX_TRANSFER;
	t->ns.ctrl = t->ctrl;
	t->ns.nsid = 1;
	t->ns.format = (union ngpoll_format) { .flags = NGPOLL_FORMAT_BLOCKS, .lba_shift = 9 };
	t->file.ctrl = t->ctrl;
	t->file.ns = &t->ns;
	prandom_seed_state(&t->dice, SEED);
	unit_become(t, true);
	suites[suite].run(t);
	unit_become(t, true);
	pr_info("unit: %s: %u checks, %u failed\n", suites[suite].name, t->checks, t->failures);
}

static int run_named(const char *name, const struct kernel_param *param)
{
	void *registers __free(kfree) = kzalloc(2 * NVME_REG_DBS, GFP_KERNEL);
	struct unit *t __free(kfree) = kzalloc(sizeof(*t), GFP_KERNEL);
	struct cred *user;
	unsigned int i;

	if (!registers || !t)
		return -ENOMEM;
	user = prepare_creds();
	if (!user)
		return -ENOMEM;
	cap_clear(user->cap_effective);
	user->uid = KUIDT_INIT(1000);
	t->admin = current_cred();
	t->user = user;
	t->ctrl = new_controller(registers);
	if (t->ctrl) {
		for (i = 0; i < ARRAY_SIZE(suites); i++)
			if (sysfs_streq(name, suites[i].name))
				run(t, i);
		put_device(&t->ctrl->dev);
	}
	abort_creds(user);
	return t->checks && !t->failures ? 0 : -EINVAL;
}

module_param_call(unit_test, run_named, NULL, NULL, 0200);
