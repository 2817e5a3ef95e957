// SPDX-License-Identifier: GPL-2.0
/*
 * Scatter lists for block requests. They are taken and returned in any context, so each CPU keeps
 * its own spares, for all drives, and needs no lock that another CPU takes.
 */
#include <linux/irqflags.h>
#include <linux/local_lock.h>
#include <linux/slab.h>

#include "block/internal.h"

/* The lists of 128 requests of 128 KiB. */
#define SPARE_BYTES_PER_CPU	(384 * SZ_1K)
#define USUAL_PAGES		32U

struct spares {
	local_lock_t lock;
	struct ngpoll_scatter *first;
	size_t bytes;
};

static DEFINE_PER_CPU(struct spares, spares) = { .lock = INIT_LOCAL_LOCK(lock) };

static unsigned int nr_entries(unsigned int nr_pages)
{
	return min(nr_pages, NGPOLL_BLOCK_SEGMENTS);
}

static size_t size_for(unsigned int nr_pages)
{
	return struct_size_t(struct ngpoll_scatter, sg, nr_entries(nr_pages));
}

/* The metadata's list, of one segment, follows the data's in one allocation. */
struct ngpoll_scatter *ngpoll_block_metadata_list(struct ngpoll_scatter *scatter)
{
	struct ngpoll_scatter *metadata = (void *)scatter + size_for(scatter->capacity);

	ngpoll_scatter_clear(metadata, 1);
	return metadata;
}

static void list_free(struct ngpoll_scatter *scatter)
{
	kfree(scatter->list);
	kfree(scatter);
}

static struct ngpoll_scatter *list_alloc(unsigned int nr_pages, gfp_t gfp)
{
	size_t size = size_for(nr_pages) + size_for(1), list_size = ngpoll_list_size(nr_pages);
	struct ngpoll_scatter *scatter = kmalloc(size, gfp);

	if (!scatter)
		return NULL;
	scatter->list = kzalloc(list_size, gfp);
	if (!scatter->list) {
		kfree(scatter);
		return NULL;
	}
	scatter->capacity = nr_pages;
	scatter->footprint = kmalloc_size_roundup(size) + list_size;
	sg_init_table(scatter->sg, nr_entries(nr_pages));
	return scatter;
}

static struct ngpoll_scatter *take_spare(void)
{
	struct ngpoll_scatter *scatter;
	unsigned long flags;
	struct spares *own;

	local_lock_irqsave(&spares.lock, flags);
	own = this_cpu_ptr(&spares);
	scatter = own->first;
	if (scatter) {
		own->first = scatter->next;
		own->bytes -= scatter->footprint;
	}
	local_unlock_irqrestore(&spares.lock, flags);
	return scatter;
}

static bool keep_spare(struct ngpoll_scatter *scatter)
{
	unsigned long flags;
	struct spares *own;
	bool room;

	local_lock_irqsave(&spares.lock, flags);
	own = this_cpu_ptr(&spares);
	room = own->bytes + scatter->footprint <= SPARE_BYTES_PER_CPU;
	if (room) {
		scatter->next = own->first;
		own->first = scatter;
		own->bytes += scatter->footprint;
	}
	local_unlock_irqrestore(&spares.lock, flags);
	return room;
}

/* Returns an empty list for a request of up to @nr_pages pages or segments, or NULL. */
struct ngpoll_scatter *ngpoll_block_list_get(struct ngpoll_ctrl *ctrl, unsigned int nr_pages)
{
	struct ngpoll_scatter *scatter = take_spare();

	if (unlikely(!scatter || scatter->capacity < nr_pages ||
		     scatter->capacity > 4 * max(nr_pages, USUAL_PAGES))) {
		/* Replacing a spare that is too small or far too large fits them to the load. */
		if (scatter)
			list_free(scatter);
		scatter = list_alloc(nr_pages, GFP_ATOMIC | __GFP_NOWARN);
		if (!scatter && test_and_set_bit_lock(0, &ctrl->disks.reserve_taken))
			return NULL;
		scatter = scatter ?: ctrl->disks.reserve;
	}
	ngpoll_scatter_clear(scatter, nr_entries(scatter->capacity));
	return scatter;
}

void ngpoll_block_list_put(struct ngpoll_ctrl *ctrl, struct ngpoll_scatter *scatter)
{
	if (unlikely(scatter == ctrl->disks.reserve))
		clear_bit_unlock(0, &ctrl->disks.reserve_taken);
	else if (!keep_spare(scatter))
		list_free(scatter);
}

/* Preallocate one list, so that writeback proceeds without memory, one request at a time. */
int ngpoll_block_reserve(struct ngpoll_ctrl *ctrl)
{
	ctrl->disks.reserve = list_alloc(max(PFN_UP(NGPOLL_MAX_TRANSFER) + 1, NGPOLL_RANGES_PAGES),
					 GFP_KERNEL);
	return ctrl->disks.reserve ? 0 : -ENOMEM;
}

void ngpoll_block_unreserve(struct ngpoll_ctrl *ctrl)
{
	list_free(ctrl->disks.reserve);
}

/* No disk is left. */
void ngpoll_block_lists_exit(void)
{
	struct ngpoll_scatter *scatter, *next;
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		for (scatter = per_cpu(spares.first, cpu); scatter; scatter = next) {
			next = scatter->next;
			list_free(scatter);
		}
	}
}
