// SPDX-License-Identifier: GPL-2.0
/* A queue's memory. */
#include <linux/mman.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine.h"
#include "sysfs.h"

#define HUGE_PAGE_BYTES	(2UL << 20)
#define HUGE_PAGE_DIR	"/sys/kernel/mm/hugepages/hugepages-2048kB"

static int fail_huge_pages(struct ngpoll_queue *q, int code, size_t bytes)
{
	long long need = bytes / HUGE_PAGE_BYTES;
	long long total = ngpoll_sysfs_number(HUGE_PAGE_DIR, "nr_hugepages", 0);
	long long free = ngpoll_sysfs_number(HUGE_PAGE_DIR, "free_hugepages", 0) -
			 ngpoll_sysfs_number(HUGE_PAGE_DIR, "resv_hugepages", 0);

	if (free >= need)
		return ngpoll_fail(&q->error, code, "cannot map %lld huge pages: %s.", need,
				   strerror(code));
	return ngpoll_fail(&q->error, code,
			   "each thread's queue needs %lld huge pages of 2 MiB, and %lld are free. For one more queue: echo %lld >%s/nr_hugepages",
			   need, free, total + need - free, HUGE_PAGE_DIR);
}

int ngpoll_map_memory(struct ngpoll_queue *q, size_t bytes)
{
	bool huge = q->flags & NGPOLL_QUEUE_HUGE_PAGES;
	/* A huge page counts in full against ulimit -l, and helps only I/O of more than a page. */
	bool transparent = !huge && q->engine->likes_huge_pages &&
			   q->max_io_bytes > (size_t)getpagesize();
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | (huge ? MAP_HUGETLB | MAP_HUGE_2MB : 0);
	void *memory;

	if (!bytes)
		return 0;
	/* The kernel aligns a mapping of whole huge pages. */
	if (huge || transparent)
		bytes = roundup(bytes, HUGE_PAGE_BYTES);
	memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | (transparent ? 0 : MAP_POPULATE),
		      -1, 0);
	if (memory == MAP_FAILED)
		return huge ? fail_huge_pages(q, errno, bytes) : ngpoll_fail_memory(&q->error);
	if (transparent)
		madvise(memory, bytes, MADV_HUGEPAGE);
	/* A child has no use for the queue, and would only cost a copy of its pinned pages. */
	madvise(memory, bytes, MADV_DONTFORK);
	q->buffer = memory;
	q->mapped_bytes = bytes;
	return 0;
}
