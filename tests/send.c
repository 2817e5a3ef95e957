// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: send NODE [KEY=VALUE...]
 * Sends one command, valid or not, and prints what came of it as JSON. The
 * buffer lies between guard bytes; data=FILE fills it first and saves it after.
 */
#include <errno.h>

#include "raw.h"

#define GUARD		0xa5
#define GUARD_BYTES	(64 << 10)

static char **settings;

static const char *text(const char *key, const char *fallback)
{
	size_t len = strlen(key);
	char **setting;

	for (setting = settings; *setting; setting++)
		if (!strncmp(*setting, key, len) && (*setting)[len] == '=')
			return *setting + len + 1;
	return fallback;
}

static uint64_t number(const char *key, uint64_t fallback)
{
	return text(key, NULL) ? strtoull(text(key, NULL), NULL, 0) : fallback;
}

static int by_ioctl(int fd, const char *via, const struct nvme_uring_cmd *cmd, uint64_t *result)
{
	bool admin = strstr(via, "admin"), wide = strstr(via, "64");
	union {
		struct nvme_passthru_cmd narrow;
		struct nvme_passthru_cmd64 wide;
	} call = {};
	int ret;

	memcpy(&call, cmd, sizeof(*cmd));
	if (wide)
		ret = ioctl(fd, admin ? NVME_IOCTL_ADMIN64_CMD : NVME_IOCTL_IO64_CMD, &call);
	else
		ret = ioctl(fd, admin ? NVME_IOCTL_ADMIN_CMD : NVME_IOCTL_IO_CMD, &call);
	*result = wide ? call.wide.result : call.narrow.result;
	return ret < 0 ? -errno : ret;
}

static int by_ring(int fd, const char *via, const struct nvme_uring_cmd *cmd, void *memory,
		   size_t bytes, uint64_t *result)
{
	unsigned int flags = ring_flags(via) & ~number("without", 0);
	struct io_uring_sqe *sqe;
	struct io_uring ring;

	must(!io_uring_queue_init(4, &ring, flags));
	if (number("fixed", 0))
		register_memory(&ring, memory, bytes);
	sqe = queue_cmd(&ring, fd, *cmd, number("fixed", 0));
	sqe->cmd_op = number("cmd_op", NVME_URING_CMD_IO);
	sqe->flags = number("async", 0) ? IOSQE_ASYNC : 0;
	return next_result(&ring, result);
}

static bool all_guard(const unsigned char *from, const unsigned char *to)
{
	while (from < to && *from == GUARD)
		from++;
	return from == to;
}

int main(int argc, char **argv)
{
	unsigned char *memory, *buffer;
	struct nvme_uring_cmd cmd;
	size_t len, bytes;
	uint64_t result = 0;
	int fd, data, res;
	const char *via;

	must(argc > 1);
	settings = argv + 2;
	via = text("via", "poll");
	fd = open_node(argv[1]);
	if (text("uid", NULL))
		must(!setuid(number("uid", 0)));

	len = number("len", 512);
	bytes = len + 2 * GUARD_BYTES;
	memory = map_memory(NULL, bytes, GUARD);
	buffer = memory + GUARD_BYTES + number("offset", 0);
	data = text("data", NULL) ? open(text("data", NULL), O_RDWR | O_CREAT, 0644) : -1;
	must(data < 0 || pread(data, buffer, len, 0) >= 0);
	if (number("read_only", 0))
		must(!mprotect(memory, bytes, PROT_READ));
	if (number("hole", 0))
		must(!munmap(buffer + number("hole", 0), getpagesize()));

	cmd = (struct nvme_uring_cmd) {
		.opcode = number("opcode", OP_READ),
		.flags = number("flags", 0),
		.nsid = number("nsid", 1),
		.addr = number("addr", (uintptr_t)buffer),
		.data_len = len,
		.cdw10 = number("cdw10", 0),
		.cdw11 = number("cdw11", 0),
		.cdw12 = number("cdw12", 0),
		.timeout_ms = number("timeout_ms", 0),
	};
	if (strstr(via, "ioctl") || strstr(via, "admin"))
		res = by_ioctl(fd, via, &cmd, &result);
	else
		res = by_ring(fd, via, &cmd, memory, bytes, &result);

	must(data < 0 || pwrite(data, buffer, len, 0) >= 0);
	printf("{\"res\": %d, \"result\": %llu, \"guards_intact\": %s}\n", res,
	       (unsigned long long)result,
	       all_guard(memory, buffer) && all_guard(buffer + len, memory + bytes) ? "true" : "false");
	return 0;
}
