// SPDX-License-Identifier: GPL-2.0
/* Creating the drive's I/O queues with their vectors, and routing each CPU to its queues. */
#include <linux/delay.h>
#include <linux/interrupt.h>
#include <linux/slab.h>
#include <linux/topology.h>

#include "ctrl/internal.h"

#define MAX_IO_QUEUES	65535U

static unsigned int queues_with_doorbells(const struct ngpoll_ctrl *ctrl)
{
	u64 pairs = (pci_resource_len(ctrl->pdev, 0) - NVME_REG_DBS) >>
		    (3 + NVME_CAP_STRIDE(ctrl->cap));

	return min_t(u64, pairs - 1, MAX_IO_QUEUES);
}

struct shares {
	struct ngpoll_shares queues;
	unsigned int loose_vectors;	/* those that are not tied to CPUs */
};

unsigned int ngpoll_irq_types(const struct ngpoll_ctrl *ctrl)
{
	return PCI_IRQ_ALL_TYPES & ~(ngpoll_has_quirk(ctrl, NO_MSI) ? PCI_IRQ_MSI : 0);
}

static int spread_vectors(struct ngpoll_ctrl *ctrl, const struct shares *shares, unsigned int min)
{
	struct irq_affinity loose_first = { .pre_vectors = shares->loose_vectors };
	unsigned int max = shares->loose_vectors + shares->queues.irq;

	if (ngpoll_has_quirk(ctrl, SINGLE_VECTOR))
		max = 1;
	return pci_alloc_irq_vectors_affinity(ctrl->pdev, min, max,
					      ngpoll_irq_types(ctrl) | PCI_IRQ_AFFINITY,
					      &loose_first);
}

/*
 * Replace the admin queue's single vector with a full set. The vectors of the admin queue and the
 * dedicated queues come first. Queues that get no vector share vector 0.
 */
static int allocate_vectors(struct ngpoll_ctrl *ctrl, struct shares *shares)
{
	int nr_vectors;

	ngpoll_queue_free_irq(ctrl->admin);
	pci_free_irq_vectors(ctrl->pdev);
	shares->loose_vectors = 1 + shares->queues.dedicated;
	nr_vectors = spread_vectors(ctrl, shares, shares->loose_vectors + 1);
	if (nr_vectors < 0) {
		shares->loose_vectors = 1;
		nr_vectors = spread_vectors(ctrl, shares, 1);
	}
	if (nr_vectors < 0)
		return nr_vectors;
	shares->queues.irq = max_t(int, nr_vectors - shares->loose_vectors, 1);
	if (nr_vectors == 1)
		shares->loose_vectors = 0;
	return ngpoll_queue_request_irq(ctrl->admin);
}

static int add_queue(struct ngpoll_ctrl *ctrl, int vector, bool polled, bool dedicated)
{
	u16 depth = min_t(u32, ngpoll_params.io_queue_depth, NVME_CAP_MQES(ctrl->cap) + 1);
	unsigned int index = ctrl->nr_io_queues;
	struct ngpoll_queue *q;
	int ret;

	if (ngpoll_has_quirk(ctrl, DEPTH_ONE))
		depth = NGPOLL_MIN_DEPTH;
	q = ngpoll_queue_alloc(ctrl, index + 1, depth, vector, polled);
	if (!q)
		return -ENOMEM;
	q->dedicated = dedicated;
	/* The driver cannot work without the first I/O queue, so only that gets long retries. */
	ret = ngpoll_queue_request_irq(q) ?:
	      ngpoll_create_hw_queue(q, index ? 0 : ngpoll_patience());
	if (ret) {
		ngpoll_queue_free_sq_cq(q);
		ngpoll_queue_free(q);
		return ret;
	}
	ctrl->io_queues[index] = q;
	ctrl->nr_poll_queues += polled && !dedicated;
	ctrl->nr_dedicated_queues += dedicated;
	/* Publishes the queue to the watchdog, in ngpoll_for_each_io_queue(). */
	smp_store_release(&ctrl->nr_io_queues, index + 1);
	return 0;
}

/* Send each CPU to the queue whose interrupt it takes. */
static void route_interrupts(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue *q;
	unsigned int i, cpu;

	for_each_possible_cpu(cpu)
		ctrl->routes[cpu].irq = ctrl->io_queues[0];
	ngpoll_for_each_io_queue(ctrl, i, q) {
		const struct cpumask *mask;

		mask = q->polled ? NULL : pci_irq_get_affinity(ctrl->pdev, q->vector);
		if (!mask)
			continue;
		for_each_cpu(cpu, mask)
			ctrl->routes[cpu].irq = q;
	}
}

/* Deal the polled queues out core by core, so that SMT siblings get different ones. */
static void route_polling(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue **polled = &ctrl->io_queues[1];
	struct ngpoll_route *routes = ctrl->routes;
	unsigned int cpu, sibling, dealt = 0;

	for_each_possible_cpu(cpu) {
		if (!ctrl->nr_poll_queues) {
			routes[cpu].polled = routes[cpu].irq;
			continue;
		}
		/* An offline CPU is not in its own mask. */
		if (!routes[cpu].polled)
			routes[cpu].polled = polled[dealt++ % ctrl->nr_poll_queues];
		for_each_cpu(sibling, topology_sibling_cpumask(cpu))
			if (!routes[sibling].polled)
				routes[sibling].polled = polled[dealt++ % ctrl->nr_poll_queues];
	}
}

/* Dedicated queues start out polled. */
static int add_queues(struct ngpoll_ctrl *ctrl, const struct shares *shares)
{
	int ret = add_queue(ctrl, shares->loose_vectors, false, false);
	unsigned int i;

	if (ret)
		return ngpoll_errno(ret);
	for (i = 0; i < shares->queues.polled && !ret; i++)
		ret = add_queue(ctrl, 0, true, false);
	for (i = 1; i <= shares->queues.dedicated && !ret; i++)
		ret = add_queue(ctrl, i < shares->loose_vectors ? i : 0, true, true);
	for (i = 1; i < shares->queues.irq && !ret; i++)
		ret = add_queue(ctrl, shares->loose_vectors + i, false, false);
	if (ret)
		dev_warn(&ctrl->dev, "could not create queue %u (%d); going on with fewer\n",
			 ctrl->nr_io_queues + 1, ret);
	return 0;
}

static void note_shortage(struct ngpoll_ctrl *ctrl, const char *parameter, unsigned int wanted,
			  unsigned int got)
{
	if (got < wanted)
		dev_notice(&ctrl->dev, "%s=%u, but the drive has room for only %u\n", parameter,
			   wanted, got);
}

/*
 * Queue IDs go to one interrupt queue, then to the polled queues, then to the dedicated ones, and
 * then to more interrupt queues.
 */
int ngpoll_io_queues_create(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue_counts wanted;
	struct ngpoll_shares ample;
	struct shares shares;
	int total, ret;

	ret = ngpoll_queue_counts_of(ctrl->pdev, &wanted);
	if (ret)
		return ret;
	ample = ngpoll_share_out(INT_MAX, num_possible_cpus(), &wanted);
	total = min(ample.irq + ample.polled + ample.dedicated, queues_with_doorbells(ctrl));
	total = total ? ngpoll_request_queues(ctrl, total) : -ENXIO;
	if (total < 0)
		return total;
	shares.queues = ngpoll_share_out(total, num_possible_cpus(), &wanted);

	ctrl->io_queues = kvcalloc(total, sizeof(*ctrl->io_queues), GFP_KERNEL);
	ctrl->routes = kcalloc_node(nr_cpu_ids, sizeof(*ctrl->routes), GFP_KERNEL,
				    dev_to_node(&ctrl->pdev->dev));
	if (!ctrl->io_queues || !ctrl->routes)
		return -ENOMEM;
	ret = allocate_vectors(ctrl, &shares) ?: add_queues(ctrl, &shares);
	if (ret)
		return ret;
	note_shortage(ctrl, "poll_queues", wanted.polled, ctrl->nr_poll_queues);
	ctrl->max_leases = min(wanted.leases, ctrl->nr_dedicated_queues);
	note_shortage(ctrl, "dedicated_queues", wanted.leases, ctrl->max_leases);

	route_interrupts(ctrl);
	route_polling(ctrl);
	return 0;
}

/* After a reset. Files and CPUs keep their queues, so one that the drive refuses is redirected. */
int ngpoll_io_queues_recreate(struct ngpoll_ctrl *ctrl)
{
	int granted = ngpoll_request_queues(ctrl, ctrl->nr_io_queues);
	unsigned long give_up = jiffies + ngpoll_patience();
	unsigned int i, missing = 0;
	struct ngpoll_queue *q;

	lockdep_assert_held(&ctrl->hw_queue_lock);
	if (granted < 0)
		return granted;
	ngpoll_for_each_io_queue(ctrl, i, q) {
		long patience = max_t(long, give_up - jiffies, 0);
		int ret;

		ngpoll_queue_resize(q, NVME_CAP_MQES(ctrl->cap) + 1);
		ret = i < granted ? ngpoll_create_hw_queue(q, patience) : NVME_SC_QID_INVALID;
		if (ret < 0 || (ret && !i))
			return ngpoll_errno(ret);
		if (ret)
			ngpoll_queue_pause(q, NGPOLL_PAUSE_REDIRECTED);
		else
			ngpoll_queue_resume(q, NGPOLL_PAUSE_REDIRECTED);
		missing += !!ret;
	}
	if (missing)
		dev_warn(&ctrl->dev,
			 "the drive did not give back %u of its queues; their commands go through queue 1\n",
			 missing);
	return 0;
}

/* Before a shutdown. The I/O queues are paused or closed. */
void ngpoll_io_queues_delete(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue *q;
	unsigned int i;

	guard(mutex)(&ctrl->hw_queue_lock);
	ngpoll_for_each_io_queue(ctrl, i, q)
		if (ngpoll_delete_hw_queue(q))
			return;
}

/*
 * Make new commands wait, and wait up to @patience jiffies for those in flight. The scan lock or
 * the state lock keeps the queues from changing mode.
 */
void ngpoll_io_pause(struct ngpoll_ctrl *ctrl, u8 reason, unsigned long patience)
{
	unsigned long start = jiffies;
	struct ngpoll_queue *q;
	unsigned int i;

	lockdep_assert(lockdep_is_held(&ctrl->scan_lock) || lockdep_is_held(&ctrl->state_lock));
	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_pause(q, reason);
	ngpoll_for_each_io_queue(ctrl, i, q)
		while (jiffies - start < patience && !ngpoll_queue_reap_idle(q, NVME_NSID_ALL))
			fsleep(USEC_PER_MSEC);
}

void ngpoll_io_resume(struct ngpoll_ctrl *ctrl, u8 reason)
{
	struct ngpoll_queue *q;
	unsigned int i;

	lockdep_assert(lockdep_is_held(&ctrl->scan_lock) || lockdep_is_held(&ctrl->state_lock));
	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_resume(q, reason);
}

/* Is a command in flight on any queue for a namespace that @nsid covers? */
bool ngpoll_io_in_flight(struct ngpoll_ctrl *ctrl, u32 nsid)
{
	struct ngpoll_queue *q;
	unsigned int i;

	lockdep_assert_held(&ctrl->scan_lock);
	ngpoll_for_each_io_queue(ctrl, i, q)
		if (nsid && !ngpoll_queue_reap_idle(q, nsid))
			return true;
	return false;
}

/* hw_queue_lock keeps the queues from changing mode. */
void ngpoll_io_queues_drop_sgl(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue *q;
	unsigned int i;

	lockdep_assert_held(&ctrl->hw_queue_lock);
	ngpoll_for_each_io_queue(ctrl, i, q) {
		unsigned long flags = ngpoll_queue_lock(q);

		WRITE_ONCE(q->caps, q->caps & ~NGPOLL_DMA_SGL);
		ngpoll_queue_unlock(q, flags);
	}
}

unsigned int ngpoll_nr_irq_queues(const struct ngpoll_ctrl *ctrl)
{
	return ctrl->nr_io_queues - ctrl->nr_poll_queues - ctrl->nr_dedicated_queues;
}

/* Counts the interrupt queues first and then the polled ones, unlike add_queues(). */
struct ngpoll_queue *ngpoll_shared_queue(const struct ngpoll_ctrl *ctrl, unsigned int index)
{
	if (index >= ngpoll_nr_irq_queues(ctrl))
		return ctrl->io_queues[1 + index - ngpoll_nr_irq_queues(ctrl)];
	if (!index)
		return ctrl->io_queues[0];
	return ctrl->io_queues[index + ctrl->nr_poll_queues + ctrl->nr_dedicated_queues];
}
