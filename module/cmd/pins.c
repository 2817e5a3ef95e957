// SPDX-License-Identifier: GPL-2.0
/* Pinning long-lived user buffers, and charging them to their user. */
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "cmd/buffers.h"
#include "cmd/pins.h"

/* RLIMIT_MEMLOCK is shared with io_uring, and with all of the user's other processes. */
static int charge(struct ngpoll_pins *pins, unsigned long pages)
{
	if (pins->payer) {
		unsigned long limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;
		atomic_long_t *locked = &pins->payer->locked_vm;
		long before = atomic_long_read(locked);

		do {
			if ((unsigned long)before + pages > limit)
				return -ENOMEM;
		} while (!atomic_long_try_cmpxchg(locked, &before, before + pages));
	}
	atomic64_add(pages, &pins->mm->pinned_vm);
	pins->charged += pages;
	return 0;
}

static void uncharge(struct ngpoll_pins *pins)
{
	if (pins->payer) {
		atomic_long_sub(pins->charged, &pins->payer->locked_vm);
		free_uid(pins->payer);
	}
	atomic64_sub(pins->charged, &pins->mm->pinned_vm);
	mmdrop(pins->mm);
}

/* A pin on one page keeps its whole folio in memory. */
static int charge_rest_of_folios(struct ngpoll_pins *pins)
{
	struct folio *folio, *previous = NULL;
	unsigned long pages = 0;
	unsigned int i;

	for (i = 0; i < pins->nr_pages; i++, previous = folio) {
		folio = page_folio(pins->pages[i]);
		if (folio != previous)
			pages += folio_nr_pages(folio);
	}
	return pages > pins->charged ? charge(pins, pages - pins->charged) : 0;
}

static int pin(struct ngpoll_pins *pins, unsigned long addr)
{
	struct page **pages = kvmalloc_array(pins->nr_pages, sizeof(*pages), GFP_KERNEL_ACCOUNT);
	int pinned;

	if (!pages)
		return -ENOMEM;
	pinned = pin_user_pages_fast(addr, pins->nr_pages, FOLL_WRITE | FOLL_LONGTERM, pages);
	if (pinned == pins->nr_pages) {
		pins->pages = pages;
		return 0;
	}
	if (pinned > 0)
		unpin_user_pages(pages, pinned);
	kvfree(pages);
	return ngpoll_pin_error(pinned);
}

static struct ngpoll_pins *new_pins(u32 len)
{
	struct ngpoll_pins *pins = kzalloc(sizeof(*pins), GFP_KERNEL_ACCOUNT);

	if (!pins)
		return NULL;
	kref_init(&pins->kref);
	mutex_init(&pins->lock);
	INIT_LIST_HEAD(&pins->mappings);
	pins->len = len;
	pins->nr_pages = PFN_UP(len);
	return pins;
}

/*
 * @addr is page-aligned, and @len is from 1 to NGPOLL_RING_MAX_BUFFER_BYTES. @whole_folios charges
 * huge pages in full, and is for memory that io_uring has not already charged in full.
 */
struct ngpoll_pins *ngpoll_pins_of_user(unsigned long addr, u32 len, bool whole_folios)
{
	struct ngpoll_pins *pins = new_pins(len);
	int ret;

	if (!pins)
		return ERR_PTR(-ENOMEM);
	pins->mm = current->mm;
	mmgrab(pins->mm);
	if (!ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK))
		pins->payer = get_current_user();
	ret = charge(pins, pins->nr_pages) ?: pin(pins, addr) ?:
	      (whole_folios ? charge_rest_of_folios(pins) : 0);
	if (!ret)
		return pins;
	ngpoll_pins_put(pins);
	return ERR_PTR(ret);
}

/* Zeroed memory of the driver's own, at pins->own. */
struct ngpoll_pins *ngpoll_pins_alloc(u32 len)
{
	struct ngpoll_pins *pins = new_pins(len);
	unsigned int i;

	if (!pins)
		return ERR_PTR(-ENOMEM);
	pins->own = __vmalloc(len, GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	pins->pages = kvmalloc_array(pins->nr_pages, sizeof(*pins->pages), GFP_KERNEL_ACCOUNT);
	if (!pins->own || !pins->pages) {
		ngpoll_pins_put(pins);
		return ERR_PTR(-ENOMEM);
	}
	for (i = 0; i < pins->nr_pages; i++)
		pins->pages[i] = vmalloc_to_page(pins->own + i * PAGE_SIZE);
	return pins;
}

static void release(struct kref *kref)
{
	struct ngpoll_pins *pins = container_of(kref, struct ngpoll_pins, kref);

	if (pins->mm) {
		if (pins->pages)
			unpin_user_pages_dirty_lock(pins->pages, pins->nr_pages, true);
		uncharge(pins);
	}
	vfree(pins->own);
	kvfree(pins->pages);
	kfree(pins);
}

void ngpoll_pins_put(struct ngpoll_pins *pins)
{
	kref_put(&pins->kref, release);
}
