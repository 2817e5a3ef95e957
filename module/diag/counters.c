// SPDX-License-Identifier: GPL-2.0
/* A sysfs directory for each I/O queue. Its counters are the queue's own, under its lock. */
#include <linux/slab.h>

#include "ctrl/ctrl.h"
#include "diag/diag.h"

struct counter_attribute {
	struct device_attribute attr;
	struct ngpoll_queue *q;
};

static struct ngpoll_queue *queue_of(struct device_attribute *attr)
{
	return container_of(attr, struct counter_attribute, attr)->q;
}

/* A statistic needs no lock. */
#define SHOW(name, field)									\
static ssize_t name##_show(struct device *dev, struct device_attribute *attr, char *buf)	\
{												\
	return sysfs_emit(buf, "%llu\n", (u64)READ_ONCE(queue_of(attr)->field));		\
}

SHOW(polled, polled)
SHOW(dedicated, dedicated)
SHOW(leased, leased)
SHOW(in_flight, in_flight)
SHOW(waiting, backlog.nr_commands)
SHOW(submitted, counters.submitted)
SHOW(completed, counters.completed)
SHOW(bytes, counters.bytes)
SHOW(errors, counters.errors)
SHOW(backlogged, counters.backlogged)
SHOW(doorbells, counters.doorbells)

/* 0 if the process has gone, or is outside the reader's PID namespace. */
static ssize_t holder_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct ngpoll_queue *q = queue_of(attr);
	pid_t pid = 0;

	/* spin_lock_irq() suits polled and interrupt queues, so a lease may change the mode. */
	scoped_guard(spinlock_irq, &q->lock)
		if (READ_ONCE(q->leased) && pid_has_task(q->holder, PIDTYPE_TGID))
			pid = pid_vnr(q->holder);
	return sysfs_emit(buf, "%d\n", pid);
}

static const struct device_attribute counters[] = {
	__ATTR_RO(polled), __ATTR_RO(dedicated), __ATTR_RO(leased), __ATTR_RO(holder),
	__ATTR_RO(in_flight), __ATTR_RO(waiting), __ATTR_RO(submitted), __ATTR_RO(completed),
	__ATTR_RO(bytes), __ATTR_RO(errors), __ATTR_RO(backlogged), __ATTR_RO(doorbells),
};

struct queue_directory {
	struct attribute_group group;
	char name[sizeof("queue65535")];
	struct counter_attribute files[ARRAY_SIZE(counters)];
	struct attribute *list[ARRAY_SIZE(counters) + 1];
};

static void fill(struct queue_directory *dir, struct ngpoll_queue *q)
{
	size_t i;

	snprintf(dir->name, sizeof(dir->name), "queue%u", q->id);
	dir->group.name = dir->name;
	dir->group.attrs = dir->list;
	for (i = 0; i < ARRAY_SIZE(counters); i++) {
		struct counter_attribute *file = &dir->files[i];

		*file = (struct counter_attribute) { counters[i], q };
		sysfs_attr_init(&file->attr.attr);
		dir->list[i] = &file->attr.attr;
	}
}

/* Attach the directories to ctrl->dev before it is added. The controller's release frees them. */
int ngpoll_counters_attach(struct ngpoll_ctrl *ctrl)
{
	const struct attribute_group **groups;
	unsigned int i, count = ctrl->nr_io_queues;
	struct queue_directory *dirs;

	dirs = kvzalloc(count * sizeof(*dirs) + (count + 1) * sizeof(*groups), GFP_KERNEL);
	if (!dirs)
		return -ENOMEM;
	groups = (void *)&dirs[count];
	for (i = 0; i < count; i++) {
		fill(&dirs[i], ctrl->io_queues[i]);
		groups[i] = &dirs[i].group;
	}
	ctrl->counter_directories = dirs;
	ctrl->dev.groups = groups;
	return 0;
}
