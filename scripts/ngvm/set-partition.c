// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: set-partition add|resize DISK NUMBER START BYTES
 * Tells the kernel of a partition without a table, which a drive that stores nothing cannot have.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/blkpg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

int main(int argc, char **argv)
{
	struct blkpg_partition partition = {};
	struct blkpg_ioctl_arg call = { .datalen = sizeof(partition), .data = &partition };

	if (argc != 6)
		errx(EXIT_FAILURE, "usage: set-partition add|resize DISK NUMBER START BYTES");
	call.op = strcmp(argv[1], "add") ? BLKPG_RESIZE_PARTITION : BLKPG_ADD_PARTITION;
	partition.pno = atoi(argv[3]);
	partition.start = atoll(argv[4]);
	partition.length = atoll(argv[5]);
	if (ioctl(open(argv[2], O_RDONLY), BLKPG, &call))
		err(EXIT_FAILURE, "%s", argv[2]);
	return EXIT_SUCCESS;
}
