// SPDX-License-Identifier: GPL-2.0
/* Sharing out the drive's queues and vectors, and routing each CPU to its queues. */
#include <linux/interrupt.h>
#include <linux/slab.h>
#include <linux/topology.h>

#include "queue.h"

#define MAX_IO_QUEUES	65535U

static unsigned int queues_with_doorbells(const struct ngpoll_ctrl *ctrl)
{
	u64 pairs = (pci_resource_len(ctrl->pdev, 0) - NVME_REG_DBS) >>
		    (3 + NVME_CAP_STRIDE(ctrl->cap));

	return min_t(u64, pairs - 1, MAX_IO_QUEUES);
}

/* Trade the admin queue's single vector for enough of them. Returns how many there are. */
static int allocate_vectors(struct ngpoll_ctrl *ctrl, unsigned int nr_irq_queues)
{
	struct irq_affinity admin_apart = { .pre_vectors = 1 };
	int nr_vectors;

	ngpoll_queue_free_irq(ctrl->admin);
	pci_free_irq_vectors(ctrl->pdev);
	nr_vectors = pci_alloc_irq_vectors_affinity(ctrl->pdev, 1, nr_irq_queues + 1,
						    PCI_IRQ_ALL_TYPES | PCI_IRQ_AFFINITY,
						    &admin_apart);
	if (nr_vectors < 0)
		return nr_vectors;
	return ngpoll_queue_request_irq(ctrl->admin) ?: nr_vectors;
}

static int add_queue(struct ngpoll_ctrl *ctrl, int vector)
{
	u16 depth = min_t(u32, ngpoll_params.io_queue_depth, NVME_CAP_MQES(ctrl->cap) + 1);
	unsigned int index = ctrl->nr_io_queues;
	struct ngpoll_queue *q;
	int ret;

	q = ngpoll_queue_alloc(ctrl, index + 1, depth, vector);
	if (!q)
		return -ENOMEM;
	ret = ngpoll_queue_request_irq(q) ?: ngpoll_create_hw_queue(q);
	if (ret) {
		ngpoll_queue_free_rings(q);
		ngpoll_queue_free(q);
		return ret;
	}
	ctrl->io_queues[index] = q;
	ctrl->nr_poll_queues += q->polled;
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

/*
 * Queue IDs go to one interrupt queue, then to the polled queues, then to more
 * interrupt queues, up to one for each CPU.
 */
int ngpoll_io_queues_create(struct ngpoll_ctrl *ctrl)
{
	unsigned int wanted_polled = min(ngpoll_params.poll_queues, MAX_IO_QUEUES);
	unsigned int wanted = min(wanted_polled + num_possible_cpus(), queues_with_doorbells(ctrl));
	int i, total, nr_polled, nr_vectors, ret = 0;

	total = wanted ? ngpoll_request_queues(ctrl, wanted) : -ENXIO;
	if (total < 0)
		return total;
	nr_polled = min_t(int, wanted_polled, total - 1);
	nr_vectors = allocate_vectors(ctrl, total - nr_polled);
	if (nr_vectors < 0)
		return nr_vectors;
	total = nr_polled + max(nr_vectors - 1, 1);

	ctrl->io_queues = kvcalloc(total, sizeof(*ctrl->io_queues), GFP_KERNEL);
	ctrl->routes = kcalloc_node(nr_cpu_ids, sizeof(*ctrl->routes), GFP_KERNEL,
				    dev_to_node(&ctrl->pdev->dev));
	if (!ctrl->io_queues || !ctrl->routes)
		return -ENOMEM;

	/* With a single vector, the first queue shares the admin queue's. */
	ret = add_queue(ctrl, nr_vectors > 1 ? 1 : 0);
	if (ret)
		return ret < 0 ? ret : -EIO;
	for (i = 1; i < total && !ret; i++)
		ret = add_queue(ctrl, i <= nr_polled ? NGPOLL_NO_VECTOR : i - nr_polled + 1);
	if (ret)
		dev_warn(&ctrl->dev, "could not create queue %d (%d); going on with fewer\n", i,
			 ret);
	if (ctrl->nr_poll_queues < ngpoll_params.poll_queues)
		dev_notice(&ctrl->dev, "poll_queues=%u, but the drive has room for only %u\n",
			   ngpoll_params.poll_queues, ctrl->nr_poll_queues);

	route_interrupts(ctrl);
	route_polling(ctrl);
	return 0;
}

/* After a reset. Open files and CPUs keep their queues, so the drive must give all of them back. */
int ngpoll_io_queues_recreate(struct ngpoll_ctrl *ctrl)
{
	int ret = ngpoll_request_queues(ctrl, ctrl->nr_io_queues);
	struct ngpoll_queue *q;
	unsigned int i;

	if (ret < 0)
		return ret;
	ngpoll_for_each_io_queue(ctrl, i, q)
		if (ngpoll_create_hw_queue(q))
			return -EIO;
	return 0;
}
