/* SPDX-License-Identifier: GPL-2.0 */
/* Lists of pages, for data that a command's own pointers cannot describe. */
#ifndef NGPOLL_SCATTER_H
#define NGPOLL_SCATTER_H

#include <linux/scatterlist.h>
#include <linux/spinlock.h>

#include "cmd/budget.h"

/* Used lists, kept per queue so that a steady load never calls the allocator. */
struct ngpoll_spares {
	spinlock_t lock;	/* taken in process context only */
	struct ngpoll_scatter *first;
	size_t bytes;
	size_t lent;		/* bytes of the lists in use that are charged to nobody */
	int node;
};

/* A list is DMA-mapped only while its command has a slot, so it may outlive the device. */
struct ngpoll_scatter {
	struct ngpoll_scatter *next;
	struct ngpoll_spares *home;
	size_t footprint;
	struct ngpoll_file *payer;
	struct ngpoll_charge charge;	/* for the list itself; 0 bytes if counted in home->lent */
	unsigned int capacity;		/* in pages */
	struct page **pages;
	void *list;			/* PRP entries or SGL descriptors */

	struct_group(use,
		struct ngpoll_scatter *metadata;
		struct ngpoll_scatter *original;	/* the user's pages, for a bounce buffer */
		void *bounce;
		struct ngpoll_charge bounce_charge;
		size_t len;
		unsigned int nr_segments;
		unsigned int nr_pinned;
		bool device_writes;
		bool prps_only;
		bool prefers_prps;	/* to a list of short SGL descriptors */
		bool sgl_only;		/* the segments leave gaps */
		bool partial;		/* the block request is longer than this command */
		bool premapped;		/* the segments have device addresses already */

		dma_addr_t list_addr;
		unsigned int list_len;	/* 0 while the list is not mapped */
	);
	struct scatterlist sg[];
};

void ngpoll_spares_init(struct ngpoll_spares *spares, int node);
void ngpoll_spares_free(struct ngpoll_spares *spares);

/* Returns an empty list with room for @nr_pages, or an error pointer. */
struct ngpoll_scatter *ngpoll_scatter_get(struct ngpoll_spares *spares, unsigned int nr_pages,
					  struct ngpoll_file *payer);
void ngpoll_scatter_put(struct ngpoll_scatter *scatter);
void ngpoll_scatter_append_mapped(struct ngpoll_scatter *scatter, dma_addr_t addr, size_t len);

/* Empty a list that has room for @nr_entries. An unmap leaves a mark only on the first. */
static inline void ngpoll_scatter_clear(struct ngpoll_scatter *scatter, unsigned int nr_entries)
{
	memset(&scatter->use, 0, sizeof(scatter->use));
	scatter->sg[0] = (struct scatterlist) {};
	sg_init_marker(scatter->sg, nr_entries);
}

/* Add physically contiguous memory, merging it into the last segment if it follows that. */
static inline void ngpoll_scatter_append(struct ngpoll_scatter *scatter, struct page *page,
					 size_t offset, size_t len)
{
	struct scatterlist *next = &scatter->sg[scatter->nr_segments];

	scatter->len += len;
	if (scatter->nr_segments &&
	    sg_phys(next - 1) + next[-1].length == page_to_phys(page) + offset) {
		next[-1].length += len;
		return;
	}
	sg_set_page(next, page, len, offset);
	scatter->nr_segments++;
}

#endif
