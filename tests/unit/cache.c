// SPDX-License-Identifier: GPL-2.0
/*
 * The mapping cache's books: what it takes, finds and lets go. The queue's lock is held throughout,
 * so that only the test sweeps.
 */
#include "queue/map.h"
#include "unit.h"

#define ORDER	2

struct bench {
	struct unit *t;
	struct ngpoll_queue *q;
	struct folio *folio;
};

/* Returns the entry that a command for this range is given, or NULL. */
static struct ngpoll_cache_entry *start(struct bench *b, u32 offset, u32 len,
					enum dma_data_direction dir)
{
	struct ngpoll_mapping *map = &b->q->free->map;
	phys_addr_t first = page_to_phys(&b->folio->page) + offset;

	expect(b->t, ngpoll_cache_map_range(b->q, &b->t->file, first, len, dir, false), first);
	return map->source == NGPOLL_CACHED ? map->cached : NULL;
}

static void end(struct bench *b)
{
	ngpoll_queue_unmap(b->q, &b->q->free->map);
}

static struct ngpoll_cache_entry *use(struct bench *b, u32 offset, u32 len,
				      enum dma_data_direction dir)
{
	struct ngpoll_cache_entry *entry = start(b, offset, len, dir);

	end(b);
	return entry;
}

static int references(const struct bench *b)
{
	return folio_ref_count(b->folio) - 1;
}

static void an_entry_serves_only_its_pages_and_its_direction(struct bench *b)
{
	struct ngpoll_cache_entry *entry = use(b, PAGE_SIZE + 512, PAGE_SIZE, DMA_FROM_DEVICE);

	expect(b->t, use(b, PAGE_SIZE, 2 * PAGE_SIZE, DMA_FROM_DEVICE) == entry, true);
	expect(b->t, references(b), 1);
	expect(b->t, timer_pending(&b->q->cache->timer), true);
	expect(b->t, use(b, PAGE_SIZE, 2 * PAGE_SIZE, DMA_TO_DEVICE) == entry, false);
	expect(b->t, use(b, PAGE_SIZE, 512, DMA_FROM_DEVICE) == entry, false);
	expect(b->t, use(b, 0, 2 * PAGE_SIZE, DMA_FROM_DEVICE) == entry, false);
	expect(b->t, use(b, PAGE_SIZE + 4, 2 * PAGE_SIZE, DMA_FROM_DEVICE) == entry, false);
	expect(b->t, references(b), 5);
}

static void only_a_users_own_memory_is_kept(struct bench *b)
{
	__folio_clear_swapbacked(b->folio);
	expect(b->t, !use(b, 0, 512, DMA_TO_DEVICE), true);
	__folio_set_swapbacked(b->folio);
	folio_set_swapcache(b->folio);
	expect(b->t, !use(b, 0, 512, DMA_TO_DEVICE), IS_ENABLED(CONFIG_SWAP));
	folio_clear_swapcache(b->folio);
}

static void an_old_entry_stays_for_its_command_and_takes_no_other(struct bench *b)
{
	struct ngpoll_cache_entry *entry = start(b, 0, 512, DMA_TO_DEVICE);
	struct ngpoll_mapping in_flight = b->q->free->map;

	if (!expect(b->t, !entry, false))
		return;
	entry->last_used -= HZ;
	entry->born -= HZ;
	ngpoll_cache_sweep(b->q->cache);
	expect(b->t, references(b), 1);
	expect(b->t, use(b, 0, 512, DMA_TO_DEVICE) == entry, false);
	ngpoll_queue_unmap(b->q, &in_flight);
	ngpoll_cache_sweep(b->q->cache);
	expect(b->t, references(b) <= 1, true);
}

static void misses_add_few_entries_and_hits_bring_the_cache_back(struct bench *b)
{
	unsigned int i, added = 0;

	b->q->cache->credit = 0;
	for (i = 0; i < 1000; i++) {
		added += !!use(b, 0, 512, DMA_TO_DEVICE);
		ngpoll_cache_empty(b->q);
	}
	expect(b->t, added > 0 && added < 10, true);
	for (i = 0, added = 0; i < 1000; i++)
		added += !!use(b, i % 4 * PAGE_SIZE, 512, DMA_TO_DEVICE);
	expect(b->t, added > 800, true);
}

void unit_cache(struct unit *t)
{
	static void (* const cases[])(struct bench *b) = {
		an_entry_serves_only_its_pages_and_its_direction,
		only_a_users_own_memory_is_kept,
		an_old_entry_stays_for_its_command_and_takes_no_other,
		misses_add_few_entries_and_hits_bring_the_cache_back,
	};
	struct bench b = { .t = t, .folio = folio_alloc(GFP_KERNEL, ORDER) };
	unsigned int i;

	if (!expect(t, !b.folio, false))
		return;
	__folio_set_swapbacked(b.folio);
	for (i = 0; i < ARRAY_SIZE(cases); i++) {
		b.q = ngpoll_queue_alloc(t->ctrl, 1, NGPOLL_MIN_DEPTH, 0, true);
		if (!expect(t, !b.q, false))
			break;
		if (expect(t, ngpoll_cache_create(b.q), 0)) {
			guard(spinlock)(&b.q->lock);
			cases[i](&b);
		}
		/* A reset and a removal both leave nothing mapped. */
		(i % 2 ? ngpoll_queue_rewind : ngpoll_queue_cancel)(b.q);
		expect(t, references(&b), 0);
		ngpoll_queue_free_sq_cq(b.q);
		ngpoll_queue_free(b.q);
	}
	__folio_clear_swapbacked(b.folio);
	folio_put(b.folio);
}
