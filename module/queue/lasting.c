// SPDX-License-Identifier: GPL-2.0
/*
 * Lasting mappings, which map_cache_mb turns on: a file's table of the buffers that are registered
 * with io_uring. io_uring tells a driver nothing about those buffers. So an entry is looked up by
 * its pages, pins those pages itself so that they cannot be reused, and is freed when idle.
 *
 * A hit writes nothing shared. Instead of counting users, the eviction unlinks an entry, increments
 * the file's epoch, and then looks for the entry in the queues' slots. A command that reaches its
 * slot after that sees the new epoch and maps its own data.
 */
#include <linux/hash.h>
#include <linux/rculist.h>
#include <linux/slab.h>

#include "cmd/premapped.h"
#include "compat/dma.h"
#include "queue/queue.h"

#define EVICT_PERIOD	(2 * HZ)
#define MAX_HASH_BITS	16

struct entry {
	struct hlist_node link;
	unsigned long pfn;	/* of the first page */
	dma_addr_t addr;	/* of the first page; the others follow it */
	struct ngpoll_premapped *buf;
	bool used;		/* since the last eviction */
	struct list_head node;
};

struct ngpoll_lasting {
	unsigned int hash_bits;
	bool closed;		/* adding an entry failed; add no more until the next eviction */
	struct ngpoll_file *file;

	struct mutex lock;	/* @room, @entries, and changes to @buckets */
	unsigned long room;	/* in pages */
	struct list_head entries;
	struct list_head unlinked;	/* owned by the eviction, which last found them in a slot */
	struct delayed_work evict;
	struct hlist_head buckets[];
};

static struct hlist_head *bucket(struct ngpoll_lasting *table, unsigned long pfn)
{
	return &table->buckets[hash_long(pfn, table->hash_bits)];
}

/* Are the @len bytes at @offset in @buf the memory at @phys? */
static bool has_range(const struct ngpoll_premapped *buf, size_t offset, phys_addr_t phys,
		      size_t len)
{
	size_t page, last = PFN_DOWN(offset + len - 1);
	unsigned long pfn = PHYS_PFN(phys);

	if (last >= buf->pins->nr_pages || offset_in_page(offset) != offset_in_page(phys))
		return false;
	for (page = PFN_DOWN(offset); page <= last; page++)
		if (page_to_pfn(buf->pins->pages[page]) != pfn++)
			return false;
	return true;
}

static noinline bool has_data(const struct ngpoll_premapped *buf, phys_addr_t start, u32 len,
			      struct ngpoll_scatter *scatter)
{
	size_t offset = offset_in_page(start);
	struct scatterlist *sg;
	int i;

	if (!scatter)
		return has_range(buf, offset, start, len);
	for_each_sg(scatter->sg, sg, scatter->nr_segments, i) {
		if (!has_range(buf, offset, sg_phys(sg), sg->length))
			return false;
		offset += sg->length;
	}
	return true;
}

static bool link_entry(struct ngpoll_lasting *table, struct entry *entry)
{
	guard(mutex)(&table->lock);
	if (entry->buf->pins->nr_pages > table->room)
		return false;
	WRITE_ONCE(table->room, table->room - entry->buf->pins->nr_pages);
	list_add(&entry->node, &table->entries);
	hlist_add_head_rcu(&entry->link, bucket(table, entry->pfn));
	return true;
}

/* A user can make pinning slow, so pinning happens without table->lock, which an eviction needs. */
static bool try_to_add(struct ngpoll_lasting *table, const struct ngpoll_cmd *cmd,
		       phys_addr_t start, unsigned long addr)
{
	u32 len = PAGE_ALIGN(offset_in_page(start) + cmd->len);
	struct ngpoll_premapped *buf;
	struct entry *entry;

	if (PFN_DOWN(len) > READ_ONCE(table->room) || !current->mm)
		return false;
	buf = ngpoll_premapped_adopt(table->file->ctrl,
				     ngpoll_pins_of_user(addr & PAGE_MASK, len, false));
	if (IS_ERR(buf))
		return false;
	entry = kmalloc(sizeof(*entry), GFP_KERNEL_ACCOUNT);
	/* @addr may map other memory by now, or may never have been a user address. */
	if (entry && buf->mapped_len && len <= buf->granule &&
	    has_data(buf, start, cmd->len, cmd->scatter)) {
		*entry = (struct entry) {
			.pfn = PHYS_PFN(start), .addr = buf->bases[0], .buf = buf, .used = true,
		};
		if (link_entry(table, entry))
			return true;
	}
	kfree(entry);
	ngpoll_premapped_put(buf);
	return false;
}

static noinline void add(struct ngpoll_lasting *table, const struct ngpoll_cmd *cmd,
			 phys_addr_t start, unsigned long addr)
{
	if (!try_to_add(table, cmd, start, addr))
		WRITE_ONCE(table->closed, true);
	queue_delayed_work(ngpoll_admin_wq, &table->evict, EVICT_PERIOD);
}

/* The caller is in an RCU read section. */
static __always_inline struct entry *find(struct ngpoll_lasting *table, unsigned long pfn,
					  u32 offset, u32 len, struct ngpoll_scatter *scatter)
{
	struct entry *entry;

	hlist_for_each_entry_rcu(entry, bucket(table, pfn), link) {
		if (entry->pfn == pfn &&
		    (likely(!scatter && offset + len <= PAGE_SIZE) ||
		     has_data(entry->buf, PFN_PHYS(pfn) + offset, len, scatter))) {
			if (unlikely(!READ_ONCE(entry->used)))
				WRITE_ONCE(entry->used, true);
			return entry;
		}
	}
	return NULL;
}

/*
 * Point @cmd at the entry for its data, a registered buffer at @addr that is not bounced.
 * After a miss, @cmd is mapped as usual, and an entry is added for the next command.
 */
void ngpoll_lasting_look_up(struct ngpoll_lasting *table, struct ngpoll_cmd *cmd,
			    unsigned long addr)
{
	phys_addr_t start = unlikely(cmd->scatter) ? sg_phys(cmd->scatter->sg) :
						     page_to_phys(cmd->page) + cmd->offset;
	struct entry *entry;

	/* Pairs with the release in evict(): once we see its epoch, we miss what it unlinked. */
	cmd->lasting_epoch = smp_load_acquire(&cmd->file->lasting_epoch);
	rcu_read_lock();
	entry = find(table, PHYS_PFN(start), offset_in_page(start), cmd->len, cmd->scatter);
	if (likely(entry)) {
		cmd->lasting = entry->buf;
		cmd->lasting_addr = entry->addr + offset_in_page(start);
	}
	rcu_read_unlock();
	if (unlikely(!entry) && !READ_ONCE(table->closed))
		add(table, cmd, start, addr);
}

/*
 * The fast path, for contiguous data. Returns DMA_MAPPING_ERROR after a miss. The caller holds the
 * queue's lock, so an eviction either finds the slot or has unlinked the entry already.
 */
dma_addr_t ngpoll_lasting_map(struct ngpoll_lasting *table, struct ngpoll_mapping *map,
			      struct page *page, u32 offset, u32 len)
{
	unsigned long pfn = page_to_pfn(page) + PFN_DOWN(offset);
	struct entry *entry;

	guard(rcu)();
	entry = find(table, pfn, offset_in_page(offset), len, NULL);
	if (unlikely(!entry))
		return DMA_MAPPING_ERROR;
	map->premapped = entry->buf;
	map->source = NGPOLL_PREMAPPED;
	return entry->addr + offset_in_page(offset);
}

static void unlink_idle(struct ngpoll_lasting *table)
{
	struct entry *entry, *next;

	guard(mutex)(&table->lock);
	list_for_each_entry_safe(entry, next, &table->entries, node) {
		if (READ_ONCE(entry->used)) {
			WRITE_ONCE(entry->used, false);
			continue;
		}
		hlist_del_rcu(&entry->link);
		list_move(&entry->node, &table->unlinked);
	}
}

/* Returns how many pages the entry had pinned. */
static unsigned int free_entry(struct entry *entry)
{
	unsigned int nr_pages = entry->buf->pins->nr_pages;

	list_del(&entry->node);
	ngpoll_premapped_put(entry->buf);
	kfree(entry);
	cond_resched();
	return nr_pages;
}

static unsigned long free_unlinked(struct ngpoll_lasting *table)
{
	struct entry *entry, *next;
	unsigned long freed = 0;
	struct ngpoll_queue *q;
	unsigned int i;

	/* Waits for look-ups to finish, and orders the new epoch before our load of the lease. */
	synchronize_rcu();
	list_for_each_entry(entry, &table->unlinked, node)
		WRITE_ONCE(entry->buf->in_slot, false);
	ngpoll_for_each_io_queue(table->file->ctrl, i, q) {
		unsigned long flags;

		/* Pairs with the release in lease_locked(). Others' queues may change mode. */
		if (q->dedicated && q != smp_load_acquire(&table->file->leased.polled))
			continue;
		flags = ngpoll_queue_lock(q);
		ngpoll_queue_mark_premapped(q);
		ngpoll_queue_unlock(q, flags);
	}
	list_for_each_entry_safe(entry, next, &table->unlinked, node)
		if (!READ_ONCE(entry->buf->in_slot))
			freed += free_entry(entry);
	return freed;
}

static void evict(struct work_struct *work)
{
	struct ngpoll_lasting *table = container_of(work, struct ngpoll_lasting, evict.work);
	unsigned long freed = 0;

	unlink_idle(table);
	if (!list_empty(&table->unlinked)) {
		/* Pairs with the acquire in ngpoll_lasting_look_up(). */
		smp_store_release(&table->file->lasting_epoch, table->file->lasting_epoch + 1);
		freed = free_unlinked(table);
	}

	guard(mutex)(&table->lock);
	WRITE_ONCE(table->room, table->room + freed);
	WRITE_ONCE(table->closed, false);
	if (!list_empty(&table->entries) || !list_empty(&table->unlinked))
		queue_delayed_work(ngpoll_admin_wq, &table->evict, EVICT_PERIOD);
}

/* Give @file a table if map_cache_mb asks for one and its drive's DMA goes through an IOMMU. */
int ngpoll_lasting_create(struct ngpoll_file *file)
{
	unsigned long pages = (unsigned long)READ_ONCE(ngpoll_params.map_cache_mb) <<
			      (20 - PAGE_SHIFT);
	struct pci_dev *pdev = file->ctrl->pdev;
	struct ngpoll_lasting *table;
	unsigned int bits;

	if (!pages || !use_dma_iommu(&pdev->dev) || pdev->untrusted)
		return 0;
	bits = clamp(ilog2(pages), 1, MAX_HASH_BITS);
	table = kvzalloc(struct_size(table, buckets, BIT(bits)), GFP_KERNEL_ACCOUNT);
	if (!table)
		return -ENOMEM;
	table->hash_bits = bits;
	table->file = file;
	table->room = pages;
	mutex_init(&table->lock);
	INIT_LIST_HEAD(&table->entries);
	INIT_LIST_HEAD(&table->unlinked);
	INIT_DELAYED_WORK(&table->evict, evict);
	file->lasting = table;
	return 0;
}

/* All of the file's commands have ended. */
void ngpoll_lasting_destroy(struct ngpoll_lasting *table)
{
	struct entry *entry, *next;

	if (!table)
		return;
	cancel_delayed_work_sync(&table->evict);
	list_splice(&table->unlinked, &table->entries);
	list_for_each_entry_safe(entry, next, &table->entries, node)
		free_entry(entry);
	kvfree(table);
}
