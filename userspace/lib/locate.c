// SPDX-License-Identifier: GPL-2.0
#include <glob.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "error.h"
#include "locate.h"
#include "private.h"
#include "sysfs.h"

#define CONTROLLERS	"/sys/class/{nvme,ngpoll}/nvme*"
#define GENERIC_NODES	"/sys/class/{nvme,ngpoll}-generic/ng*"
#define PCI_DEVICES	"/sys/bus/pci/devices"
#define PCI_CLASS_NVME	0x010802

static __printf(2, 3) void set_path(char path[PATH_MAX], const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(path, PATH_MAX, format, args);
	va_end(args);
}

static void set_controller(struct ngpoll_location *where, const char *ctrl_dir)
{
	ngpoll_sysfs_follow(ctrl_dir, ".", where->ctrl_dir);
	ngpoll_sysfs_follow(ctrl_dir, "device", where->pci_dir);
	ngpoll_sysfs_link_name(where->pci_dir, "driver", where->driver, sizeof(where->driver));
}

/* With multipath, a namespace's parent is a subsystem that links to the controllers. */
static void set_controller_of(struct ngpoll_location *where, const char *ns_dir)
{
	char parent[PATH_MAX], pattern[PATH_MAX];
	glob_t found = {};

	ngpoll_sysfs_follow(ns_dir, "device", parent);
	if (ngpoll_sysfs_exists(parent, "transport")) {
		set_controller(where, parent);
		return;
	}
	set_path(pattern, "%s/nvme*/transport", parent);
	if (*parent && !glob(pattern, 0, NULL, &found)) {
		*strrchr(found.gl_pathv[0], '/') = '\0';
		set_controller(where, found.gl_pathv[0]);
		where->paths = found.gl_pathc;
	}
	globfree(&found);
}

/* The nodes ngXnY and nvmeXnY are one namespace if they have the same parent. */
static void set_namespace(struct ngpoll_location *where, const char *generic_dir)
{
	char parent[PATH_MAX], disk[PATH_MAX];
	const char *name = basename(generic_dir);

	set_controller_of(where, generic_dir);
	set_path(where->generic_dir, "%s", generic_dir);
	set_path(where->generic_node, "/dev/%s", name);
	set_path(disk, "nvme%s", name + strlen("ng"));
	ngpoll_sysfs_follow(generic_dir, "device", parent);
	ngpoll_sysfs_follow(parent, disk, where->disk_dir);
	if (*where->disk_dir)
		set_path(where->block_node, "/dev/%s", disk);
	where->nsid = ngpoll_sysfs_number(*where->disk_dir ? where->disk_dir : generic_dir, "nsid",
					  0);
}

/* Find the controller's namespace: the one with where->nsid, or else its only one. */
static int choose_namespace(const char *drive, struct ngpoll_location *where,
			    struct ngpoll_error *error)
{
	const char *chosen = NULL;
	unsigned int matches = 0;
	char names[512] = "";
	glob_t nodes = {};
	size_t i;

	glob(GENERIC_NODES, GLOB_BRACE, NULL, &nodes);
	for (i = 0; i < nodes.gl_pathc; i++) {
		struct ngpoll_location candidate = {};
		char parent[PATH_MAX], via_subsystem[PATH_MAX];

		set_namespace(&candidate, nodes.gl_pathv[i]);
		ngpoll_sysfs_follow(nodes.gl_pathv[i], "device", parent);
		ngpoll_sysfs_follow(parent, basename(where->ctrl_dir), via_subsystem);
		if ((strcmp(parent, where->ctrl_dir) && strcmp(via_subsystem, where->ctrl_dir)) ||
		    (where->nsid && candidate.nsid != where->nsid))
			continue;
		ngpoll_list_add(names, sizeof(names), "%s", candidate.generic_node);
		chosen = nodes.gl_pathv[i];
		matches++;
	}
	if (matches == 1)
		set_namespace(where, chosen);
	globfree(&nodes);

	if (matches > 1)
		return ngpoll_fail(error, ENOTUNIQ, "%s has %u namespaces. Name one of them: %s.",
				   drive, matches, names);
	if (!matches)
		return ngpoll_fail(error, ENXIO,
				   "%s: there is no such namespace. \"ngpoll list\" shows those that are attached.",
				   drive);
	return 0;
}

/* [DOMAIN:]BUS:SLOT.FUNCTION[/NSID] */
static bool parse_address(const char *text, char address[32], uint32_t *nsid)
{
	unsigned int domain, bus, slot, function;
	unsigned long long id = 0;
	int end = 0, more = 0;

	if (sscanf(text, "%8x:%2x:%2x.%1x%n", &domain, &bus, &slot, &function, &end) != 4) {
		domain = 0;
		if (sscanf(text, "%2x:%2x.%1x%n", &bus, &slot, &function, &end) != 3)
			return false;
	}
	if (text[end] && (sscanf(text + end, "/%10llu%n", &id, &more) != 1 || text[end + more] ||
			  id > UINT32_MAX))
		return false;
	*nsid = id;
	snprintf(address, 32, "%04x:%02x:%02x.%x", domain, bus, slot, function);
	return true;
}

static bool is_nvme(const char *pci_dir)
{
	return ngpoll_sysfs_number(pci_dir, "class", 0) == PCI_CLASS_NVME;
}

static int locate_address(const char *address, struct ngpoll_location *where,
			  struct ngpoll_error *error)
{
	char pattern[PATH_MAX];
	glob_t found = {};

	ngpoll_sysfs_follow(PCI_DEVICES, address, where->pci_dir);
	if (!is_nvme(where->pci_dir))
		return ngpoll_fail(error, ENODEV,
				   "there is no NVMe controller at %s. \"ngpoll list\" shows the drives.",
				   address);
	ngpoll_sysfs_link_name(where->pci_dir, "driver", where->driver, sizeof(where->driver));

	set_path(pattern, "%s/{nvme,ngpoll}/nvme*", where->pci_dir);
	if (!glob(pattern, GLOB_BRACE, NULL, &found))
		set_controller(where, found.gl_pathv[0]);
	globfree(&found);
	return 0;
}

static int locate_serial(const char *drive, struct ngpoll_location *where,
			 struct ngpoll_error *error)
{
	char serial[32], names[512] = "";
	unsigned int matches = 0;
	glob_t ctrls = {};
	size_t i;

	glob(CONTROLLERS, GLOB_BRACE, NULL, &ctrls);
	for (i = 0; i < ctrls.gl_pathc; i++) {
		ngpoll_sysfs_text(ctrls.gl_pathv[i], "serial", serial, sizeof(serial));
		if (!*serial || strcasecmp(serial, drive))
			continue;
		ngpoll_list_add(names, sizeof(names), "%s", basename(ctrls.gl_pathv[i]));
		set_controller(where, ctrls.gl_pathv[i]);
		matches++;
	}
	globfree(&ctrls);

	if (matches > 1)
		return ngpoll_fail(error, ENOTUNIQ,
				   "%u controllers have the serial number %s. Name one of them: %s.",
				   matches, drive, names);
	if (!matches)
		return ngpoll_fail(error, ENOENT,
				   "%s is not a node, a file, a PCI address or a serial number here. \"ngpoll list\" shows the drives; one on vfio-pci goes by its address.",
				   drive);
	return 0;
}

static void locate_block(const char *sys_dir, struct ngpoll_location *where)
{
	char parent[PATH_MAX], name[PATH_MAX], generic_dir[PATH_MAX];
	bool partition = ngpoll_sysfs_exists(sys_dir, "partition");

	ngpoll_sysfs_follow(sys_dir, partition ? ".." : ".", where->disk_dir);
	if (partition)
		set_path(where->partition_dir, "%s", sys_dir);
	if (strncmp(basename(where->disk_dir), "nvme", strlen("nvme")))
		return;
	set_controller_of(where, where->disk_dir);

	/* Passthrough would reach outside a partition, so that gets no generic node. */
	set_path(name, "ng%s", basename(where->disk_dir) + strlen("nvme"));
	ngpoll_sysfs_follow(where->disk_dir, "device", parent);
	ngpoll_sysfs_follow(parent, name, generic_dir);
	if (!partition && *generic_dir)
		set_namespace(where, generic_dir);
}

/* A node of vfio or uio stands for its PCI device, and an IOMMU group's for its only drive. */
static bool find_pci_device(const char *sys_dir, const char *class, char pci_dir[PATH_MAX])
{
	unsigned int matches = 0;
	char pattern[PATH_MAX];
	glob_t found = {};
	size_t i;

	if (!strcmp(class, "vfio"))
		set_path(pattern, "/sys/kernel/iommu_groups/%s/devices/*", basename(sys_dir));
	else
		set_path(pattern, "%s/device", sys_dir);
	glob(pattern, 0, NULL, &found);
	for (i = 0; i < found.gl_pathc; i++)
		if (is_nvme(found.gl_pathv[i]) && !matches++)
			ngpoll_sysfs_follow(found.gl_pathv[i], ".", pci_dir);
	globfree(&found);
	return matches == 1;
}

static int locate_path(const char *path, const struct stat *st, struct ngpoll_location *where,
		       struct ngpoll_error *error)
{
	char number[32], sys_dir[PATH_MAX], pci_dir[PATH_MAX], class[NAME_MAX + 1];

	snprintf(number, sizeof(number), "%u:%u", major(st->st_rdev), minor(st->st_rdev));
	if (S_ISREG(st->st_mode) || S_ISBLK(st->st_mode)) {
		if (S_ISBLK(st->st_mode)) {
			ngpoll_sysfs_follow("/sys/dev/block", number, sys_dir);
			locate_block(sys_dir, where);
		}
		where->named_as_block = true;
		return realpath(path, where->block_node) ? 0 : ngpoll_fail_open(error, errno, path);
	}

	ngpoll_sysfs_follow(S_ISCHR(st->st_mode) ? "/sys/dev/char" : "", number, sys_dir);
	ngpoll_sysfs_link_name(sys_dir, "subsystem", class, sizeof(class));
	if (!strcmp(class, "nvme") || !strcmp(class, "ngpoll")) {
		set_controller(where, sys_dir);
		return 0;
	}
	if (!strcmp(class, "nvme-generic") || !strcmp(class, "ngpoll-generic")) {
		set_namespace(where, sys_dir);
		return realpath(path, where->generic_node) ? 0 :
		       ngpoll_fail_open(error, errno, path);
	}
	if (find_pci_device(sys_dir, class, pci_dir))
		return locate_address(basename(pci_dir), where, error);
	return ngpoll_fail(error, ENODEV,
			   "%s is not an NVMe node, a block device or a file. \"ngpoll list\" shows the drives.",
			   path);
}

/* Find what @drive names, which may be a controller. With @local, a bare name may be a file's. */
static int resolve(const char *drive, bool local, struct ngpoll_location *where,
		   struct ngpoll_error *error)
{
	char address[32], node[PATH_MAX];
	struct stat st, file;

	if (parse_address(drive, address, &where->nsid))
		return locate_address(address, where, error);
	if (strchr(drive, '/'))
		return stat(drive, &st) ? ngpoll_fail_open(error, errno, drive) :
					  locate_path(drive, &st, where, error);

	local = local && !stat(drive, &file);
	set_path(node, "/dev/%s", drive);
	if (!*drive || stat(node, &st))
		return local ? locate_path(drive, &file, where, error) :
			       locate_serial(drive, where, error);
	if (local && (file.st_dev != st.st_dev || file.st_ino != st.st_ino))
		return ngpoll_fail(error, ENOTUNIQ, "%s could be %s or ./%s. Write one of those.",
				   drive, node, drive);
	return locate_path(node, &st, where, error);
}

int ngpoll_locate(const char *drive, struct ngpoll_location *where, struct ngpoll_error *error)
{
	int ret = resolve(drive, true, where, error);

	if (ret || !*where->ctrl_dir || *where->generic_node || *where->block_node)
		return ret;
	return choose_namespace(drive, where, error);
}

int ngpoll_find_drive(const char *drive, char address[NAME_MAX + 1], uint32_t *nsid,
		      struct ngpoll_error *error)
{
	struct ngpoll_location where = {};
	int ret = resolve(drive, false, &where, error);
	uint32_t named;

	if (ret)
		return ret;
	if (!is_nvme(where.pci_dir))
		return ngpoll_fail(error, ENODEV,
				   "%s is not an NVMe drive on the PCI bus. \"ngpoll list\" shows the drives.",
				   drive);
	if (parse_address(drive, address, &named) && !named && strchr(drive, '/'))
		return ngpoll_fail(error, EINVAL,
				   "%s names namespace 0, and namespace IDs start at 1. \"ngpoll list\" shows them.",
				   drive);
	if (where.paths > 1)
		return ngpoll_fail(error, ENOTUNIQ,
				   "%s could be any of %u controllers. Give the PCI address of one; \"ngpoll list\" shows them.",
				   drive, where.paths);
	if (*where.partition_dir)
		return ngpoll_fail(error, ENOTBLK,
				   "%s is a partition, and this command works on a whole drive. If you mean all of it, name %s.",
				   drive, basename(where.pci_dir));
	if (nsid && *where.generic_dir && !*where.disk_dir)
		return ngpoll_fail(error, ENOTBLK,
				   "%s is a namespace without blocks. Name one that is a disk.",
				   drive);
	if (nsid)
		*nsid = where.nsid;
	snprintf(address, NAME_MAX + 1, "%s", basename(where.pci_dir));
	return 0;
}
