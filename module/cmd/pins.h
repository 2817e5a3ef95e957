/* SPDX-License-Identifier: GPL-2.0 */
/* Pages that stay in place for as long as any drive has them mapped. */
#ifndef NGPOLL_PINS_H
#define NGPOLL_PINS_H

#include <linux/kref.h>
#include <linux/mutex.h>

struct ngpoll_pins {
	struct kref kref;
	struct page **pages;
	unsigned int nr_pages;
	u32 len;
	struct mutex lock;	/* covers @mappings; nests outside a controller's premap_lock */
	struct list_head mappings;	/* a struct ngpoll_premapped for each controller */

	void *own;		/* the driver's own memory, for which the rest is unused */
	unsigned long charged;	/* pages */
	struct user_struct *payer;
	struct mm_struct *mm;
};

struct ngpoll_pins *ngpoll_pins_of_user(unsigned long addr, u32 len, bool whole_folios);
struct ngpoll_pins *ngpoll_pins_alloc(u32 len);
void ngpoll_pins_put(struct ngpoll_pins *pins);

#endif
