// SPDX-License-Identifier: GPL-2.0
/*
 * The X and the Y of nvmeX and ngXnY. A PCI address keeps its X until the module is unloaded. The
 * in-tree driver knows nothing of these names, and devtmpfs ignores a second node of one name.
 */
#include <linux/namei.h>
#include <linux/slab.h>

#include "compat/fs.h"
#include "dev/dev.h"

struct name {
	struct list_head node;
	u64 address;
	int x;
};

static DEFINE_MUTEX(lock);
static LIST_HEAD(names);
static int given;	/* how many numbers, from first_instance on, have been used or skipped */

static __printf(1, 2) bool exists(const char *format, ...)
{
	struct path path;
	char name[64];
	va_list args;
	int ret;

	va_start(args, format);
	vsnprintf(name, sizeof(name), format, args);
	va_end(args);
	scoped_with_init_fs()
		ret = kern_path(name, 0, &path);
	if (!ret)
		path_put(&path);
	return !ret;
}

static bool is_taken(int x)
{
	return exists("/dev/nvme%d", x) || exists("/dev/ng%dn1", x) || exists("/dev/nvme%dn1", x) ||
	       exists("/sys/class/nvme/nvme%d", x);
}

static struct name *name_of(u64 address)
{
	struct name *name;

	list_for_each_entry(name, &names, node)
		if (name->address == address)
			return name;
	name = kmalloc(sizeof(*name), GFP_KERNEL);
	if (!name)
		return NULL;
	*name = (struct name) { .address = address, .x = ngpoll_params.first_instance + given++ };
	list_add(&name->node, &names);
	return name;
}

/* For an address that is not bound. Returns its X, or a negative errno. */
static int choose(u64 address)
{
	struct name *name;

	guard(mutex)(&lock);
	name = name_of(address);
	if (!name)
		return -ENOMEM;
	while (is_taken(name->x))
		name->x = ngpoll_params.first_instance + given++;
	return name->x;
}

int ngpoll_names_reserve(u64 address)
{
	return min(choose(address), 0);
}

void ngpoll_names_exit(void)
{
	struct name *name, *next;

	list_for_each_entry_safe(name, next, &names, node)
		kfree(name);
}

/* Call this early, since log lines and interrupt names contain the name. */
int ngpoll_name_ctrl(struct ngpoll_ctrl *ctrl)
{
	ctrl->instance = choose(ngpoll_address_of(ctrl->pdev));
	return ctrl->instance < 0 ? ctrl->instance :
				    dev_set_name(&ctrl->dev, "nvme%d", ctrl->instance);
}

/* As in the in-tree driver, Y counts from 1 and is not the namespace ID. */
int ngpoll_name_ns(struct ngpoll_ns *ns)
{
	struct ngpoll_ctrl *ctrl = ns->ctrl;
	int ret, y;

	for (y = 1; ; y++) {
		y = ida_alloc_min(&ctrl->ns_instances, y, GFP_KERNEL);
		if (y < 0)
			return y;
		if (!exists("/dev/ng%dn%d", ctrl->instance, y))
			break;
		ida_free(&ctrl->ns_instances, y);
	}
	ns->instance = y;
	ret = dev_set_name(&ns->dev, "ng%dn%d", ctrl->instance, y);
	if (ret)
		ngpoll_unname_ns(ns);
	return ret;
}

void ngpoll_unname_ns(struct ngpoll_ns *ns)
{
	ida_free(&ns->ctrl->ns_instances, ns->instance);
}

/* The user of one of @ctrl's nodes may mean a later controller of the in-tree driver. */
int ngpoll_check_name(const struct ngpoll_ctrl *ctrl)
{
	if (!exists("/sys/class/nvme/nvme%d", ctrl->instance))
		return 0;
	dev_err_ratelimited(&ctrl->dev,
			    "the in-tree driver has a controller of this name too, so admin commands are refused; load ngpoll with a higher first_instance\n");
	return -ENOTUNIQ;
}
