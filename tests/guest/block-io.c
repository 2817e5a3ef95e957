// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: block-io atomic DISK OFFSET BYTES, which writes the letter a,
 * or block-io scattered DISK, which reads into pages that are not neighbours.
 */
#include <err.h>

#include "raw.h"

#define LINUX_RWF_ATOMIC	0x40
#define PAGES			8

int main(int argc, char **argv)
{
	size_t i, page = getpagesize();
	char *memory = aligned_alloc(page, 2 * PAGES * page);
	int fd = open(argv[2], O_RDWR | O_DIRECT);
	struct iovec vectors[PAGES];

	must(memory && fd >= 0);
	memset(memory, 'a', 2 * PAGES * page);
	if (argc == 5) {
		vectors[0] = (struct iovec) { memory, atoi(argv[4]) };
		if (pwritev2(fd, vectors, 1, atoi(argv[3]), LINUX_RWF_ATOMIC) < 0)
			err(1, "pwritev2");
		return 0;
	}
	/* The same page twice in a row is never contiguous. */
	for (i = 0; i < PAGES; i++)
		vectors[i] = (struct iovec) { memory, page };
	must(preadv(fd, vectors, PAGES, 0) == (ssize_t)(PAGES * page));
	return 0;
}
