// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping a writer off a namespace that is in use, and others off it while it writes.
 * Several controllers may lead to one namespace, and each of them has a disk for it.
 */
#include <fcntl.h>
#include <glob.h>
#include <ngpoll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "engine.h"
#include "sysfs.h"

int ngpoll_fail_in_use(struct ngpoll_error *error, const char *node)
{
	return ngpoll_fail(error, EBUSY,
			   "will not write to %s: it is mounted, is swap, or is held by another device or writer. \"lsblk %s\" shows more; release it first.",
			   node, node);
}

int ngpoll_fail_protected(struct ngpoll_error *error, const char *node)
{
	return ngpoll_fail(error, EROFS,
			   "will not write to %s: it is read-only. Unless the drive protects it, \"blockdev --setrw %s\" allows writing.",
			   node, node);
}

static int fail_other_path(const struct ngpoll_ns *ns, const char *node, struct ngpoll_error *error)
{
	return ngpoll_fail(error, EBUSY,
			   "will not write to %s: %s is the same namespace, and is mounted, is swap, or is held by another device or writer. \"lsblk %s\" shows more; release it first.",
			   ns->info.path, node, node);
}

/* Returns a descriptor that lasts until ngpoll_unclaim(), or -1 with errno. */
static int hold(struct ngpoll_ns *ns, const char *node, int flags)
{
	int fd, *fds = reallocarray(ns->claim_fds, ns->nr_claim_fds + 1, sizeof(*fds));

	if (!fds)
		return -1;
	ns->claim_fds = fds;
	fd = open(node, flags | O_CLOEXEC);
	if (fd >= 0)
		fds[ns->nr_claim_fds++] = fd;
	return fd;
}

static bool says(const char *dir, const char *name, const char *expected)
{
	char text[256];

	ngpoll_sysfs_text(dir, name, text, sizeof(text));
	return !strcmp(text, expected);
}

/* The vfio engine has no disk, and so no WWID to go by. */
static bool is_other_path(const struct ngpoll_ns *ns, const char *disk_dir)
{
	const char *own_dir = ns->where.disk_dir;
	char wwid[256];

	ngpoll_sysfs_text(own_dir, "wwid", wwid, sizeof(wwid));
	return strcmp(basename(disk_dir), basename(own_dir)) &&
	       !ngpoll_sysfs_number(disk_dir, "hidden", 0) &&
	       ngpoll_sysfs_number(disk_dir, "nsid", -1) ==
	       ngpoll_sysfs_number(own_dir, "nsid", ns->info.nsid) &&
	       says(disk_dir, "device/serial", ns->serial) &&
	       (!*own_dir || says(disk_dir, "wwid", wwid));
}

/* For a partition, the same one of that disk, if it has it. */
static void name_node_on(const struct ngpoll_ns *ns, const char *disk_dir, char node[PATH_MAX])
{
	const char *disk = basename(disk_dir);

	snprintf(node, PATH_MAX, "/dev/%sp%u", disk, ns->info.partition);
	if (!ngpoll_sysfs_exists(disk_dir, basename(node)))
		snprintf(node, PATH_MAX, "/dev/%s", disk);
}

/* With @names, only list those that the driver's claim covers. Otherwise hold the rest. */
static int visit_other_paths(struct ngpoll_ns *ns, bool by_driver, char *names, size_t size,
			     struct ngpoll_error *error)
{
	char node[PATH_MAX], class[NAME_MAX + 1];
	glob_t disks = {};
	int ret = 0;
	size_t i;

	if (glob("/sys/block/nvme*", 0, NULL, &disks) == GLOB_NOSPACE)
		return ngpoll_fail_memory(error);
	for (i = 0; i < disks.gl_pathc && !ret; i++) {
		if (!is_other_path(ns, disks.gl_pathv[i]))
			continue;
		name_node_on(ns, disks.gl_pathv[i], node);
		ngpoll_sysfs_link_name(disks.gl_pathv[i], "device/subsystem", class, sizeof(class));
		if (by_driver && !strcmp(class, "ngpoll")) {
			if (names)
				ngpoll_list_add(names, size, "%s", node);
		} else if (!names && hold(ns, node, O_RDONLY | O_EXCL) < 0) {
			ret = errno == EBUSY ? fail_other_path(ns, node, error) :
					       ngpoll_fail_open(error, errno, node);
		}
	}
	globfree(&disks);
	return ret;
}

/* The claim has a file of its own, because a closed ring lets go of its files only later. */
static int claim_by_driver(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	const char *node = ns->where.generic_node;
	unsigned long call = ns->key ? NGPOLL_IOCTL_CLAIM_KEYED : NGPOLL_IOCTL_CLAIM;
	int fd = hold(ns, node, O_RDWR);
	char others[256] = "";

	if (fd >= 0 && !ioctl(fd, call, (unsigned long)ns->key))
		return 0;
	if (errno != EBUSY)
		return ngpoll_fail_open(error, errno, node);
	if (!*ns->where.disk_dir)
		return ngpoll_fail(error, EBUSY,
				   "will not write to %s: another writer has it. Let that one end first.",
				   node);
	visit_other_paths(ns, true, others, sizeof(others), NULL);
	if (!*others)
		return ngpoll_fail_in_use(error, ns->where.block_node);
	return ngpoll_fail(error, EBUSY,
			   "will not write to %s: it, or the same namespace as %s, is mounted, is swap, or is held by another device or writer. \"lsblk\" shows more; release it first.",
			   ns->where.block_node, others);
}

static int claim_block_node(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	const char *node = ns->where.block_node;

	if (!*ns->where.disk_dir || hold(ns, node, O_RDONLY | O_EXCL) >= 0)
		return 0;
	return errno == EBUSY ? ngpoll_fail_in_use(error, node) :
				ngpoll_fail_open(error, errno, node);
}

/* ngpoll's generic node tells of blockdev --setro alone. The in-tree one does not obey it. */
static int check_writable(const struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	const struct ngpoll_location *where = &ns->where;
	const char *dir = ns->info.path == where->generic_node ? where->generic_dir :
								 where->partition_dir;

	if (!ngpoll_sysfs_number(dir, "ro", ngpoll_sysfs_number(where->disk_dir, "ro", 0)))
		return 0;
	return ngpoll_fail_protected(error, where->block_node);
}

/* For a namespace that its engine has opened. After a failure too, ngpoll_unclaim() cleans up. */
int ngpoll_claim(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	bool by_driver = ns->confined || (ns->info.path == ns->where.generic_node &&
					  !strcmp(ns->where.driver, "ngpoll"));
	int ret;

	if (!(ns->flags & NGPOLL_OPEN_WRITE))
		return 0;
	ret = check_writable(ns, error);
	if (ret || ns->flags & NGPOLL_OPEN_SHARED)
		return ret;
	if (!ns->confined)
		ret = by_driver ? claim_by_driver(ns, error) : claim_block_node(ns, error);
	if (ret || !*ns->serial || ns->has_one_controller)
		return ret;
	return visit_other_paths(ns, by_driver, NULL, 0, error);
}

void ngpoll_unclaim(struct ngpoll_ns *ns)
{
	while (ns->nr_claim_fds)
		close(ns->claim_fds[--ns->nr_claim_fds]);
	free(ns->claim_fds);
}
