// SPDX-License-Identifier: GPL-2.0
#include <linux/capability.h>
#include <nvme/util.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "error.h"

int ngpoll_fail(struct ngpoll_error *error, int code, const char *format, ...)
{
	va_list args;

	if (error) {
		va_start(args, format);
		vsnprintf(error->text, sizeof(error->text), format, args);
		va_end(args);
	}
	return -code;
}

int ngpoll_fail_memory(struct ngpoll_error *error)
{
	return ngpoll_fail(error, ENOMEM, "out of memory. Free some, or lower the queue depth.");
}

int ngpoll_fail_open(struct ngpoll_error *error, int code, const char *path)
{
	return ngpoll_fail(error, code, "cannot open %s: %s.%s", path, strerror(code),
			   code == EACCES ?
			   " Run as root, or give this user access with chown or setfacl." : "");
}

int ngpoll_fail_descriptor(struct ngpoll_error *error, int code)
{
	return ngpoll_fail(error, code, "cannot make the queue's descriptor: %s.%s", strerror(code),
			   code == EMFILE ? " Close some files, or raise ulimit -n." : "");
}

int ngpoll_fail_old_driver(struct ngpoll_error *error, int code)
{
	return ngpoll_fail(error, code,
			   "the ngpoll module that is loaded is older than this libngpoll. Load the one that came with the library.");
}

static bool may_lock_any_amount(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) && sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

static int fail_to_pin(struct ngpoll_error *error, int code, size_t bytes, const char *how_often,
		       const char *alternative)
{
	struct rlimit limit;

	if (code != ENOMEM || may_lock_any_amount() || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur == RLIM_INFINITY)
		return ngpoll_fail(error, code, "cannot register %s of buffers: %s.", SIZE(bytes),
				   strerror(code));
	if (bytes > limit.rlim_cur)
		return ngpoll_fail(error, code,
				   "cannot register %s of buffers: the locked-memory limit is %s. Raise it (ulimit -l %zu %s), or %s.",
				   SIZE(bytes), SIZE(limit.rlim_cur), howmany(bytes, 1024),
				   how_often, alternative);
	return ngpoll_fail(error, code,
			   "cannot register %s of buffers: %s. The locked-memory limit, %s, covers all of this user's buffers together; raise it with ulimit -l.",
			   SIZE(bytes), strerror(code), SIZE(limit.rlim_cur));
}

int ngpoll_fail_pin(struct ngpoll_error *error, int code, size_t bytes)
{
	return fail_to_pin(error, code, bytes, "for each thread and, with vfio, each drive",
			   "lower the depth or the I/O size");
}

int ngpoll_fail_region(struct ngpoll_error *error, int code, size_t bytes)
{
	if (code == EFAULT)
		return ngpoll_fail(error, code,
				   "cannot register a region of %s: not all of it is writable memory that can be pinned. Use the heap, anonymous or shared memory, or huge pages.",
				   SIZE(bytes));
	return fail_to_pin(error, code, bytes, "for this region", "register less");
}

void ngpoll_list_add(char *list, size_t size, const char *format, ...)
{
	size_t used = strlen(list);
	va_list args;

	if (used)
		used += snprintf(list + used, size - used, ", ");
	if (used >= size)
		return;
	va_start(args, format);
	vsnprintf(list + used, size - used, format, args);
	va_end(args);
}

const char *ngpoll_status_text(int status, char *text, size_t size)
{
	const char *name;

	if (status <= 0) {
		if (status)
			snprintf(text, size, "errno %d (%s)", -status, strerror(-status));
		else
			snprintf(text, size, "success");
		return text;
	}
	/* libnvme follows the name with a colon and an explanation. */
	name = nvme_status_to_string(status, false);
	snprintf(text, size, "NVMe status %#x (%.*s)", status, (int)strcspn(name, ":"), name);
	return text;
}
