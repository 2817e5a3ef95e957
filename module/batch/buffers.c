// SPDX-License-Identifier: GPL-2.0
/* A batch ring's table of registered buffers, and the memory for its descriptor lists. */
#include <linux/slab.h>

#include "batch/internal.h"

struct ngpoll_premapped ngpoll_no_buffer __ro_after_init;

static bool is_taken(const struct ngpoll_batch *ring, u8 handle)
{
	return ring->buffers[handle] != &ngpoll_no_buffer;
}

void ngpoll_batch_init_buffers(struct ngpoll_batch *ring)
{
	memset_p((void **)ring->buffers, &ngpoll_no_buffer, NGPOLL_NR_HANDLES);
}

/* Takes over the reference on @buf. With @handle 0, it takes the lowest that is free. */
static long install(struct ngpoll_batch *ring, struct ngpoll_premapped *buf, unsigned int handle)
{
	unsigned long flags;
	long ret;

	if (IS_ERR(buf))
		return PTR_ERR(buf);
	flags = ngpoll_queue_lock(ring->q);
	if (handle) {
		ret = is_taken(ring, handle) ? -EEXIST : (long)handle;
	} else {
		for (handle = 1; handle < NGPOLL_NR_HANDLES && is_taken(ring, handle); handle++)
			;
		ret = handle < NGPOLL_NR_HANDLES ? (long)handle : -ENOSPC;
	}
	if (ret > 0)
		ring->buffers[handle] = buf;
	ngpoll_queue_unlock(ring->q, flags);
	if (ret < 0)
		ngpoll_premapped_put(buf);
	return ret;
}

long ngpoll_batch_register(struct ngpoll_batch *ring, const struct ngpoll_ring_buffer *request)
{
	struct ngpoll_pins *pins;

	if (!request->len || !PAGE_ALIGNED(request->addr) ||
	    memchr_inv(request->reserved, 0, sizeof(request->reserved)))
		return -EINVAL;
	if (request->len > NGPOLL_RING_MAX_BUFFER_BYTES)
		return -E2BIG;
	if (request->addr > ULONG_MAX - request->len)
		return -EFAULT;
	pins = ngpoll_pins_of_user(request->addr, request->len, true);
	return install(ring, ngpoll_premapped_adopt(ring->file.ctrl, pins), request->handle);
}

/* Whoever has @source can read and write its buffers already. The first registrant still pays. */
long ngpoll_batch_share(struct ngpoll_batch *ring, struct ngpoll_batch *source, u8 handle)
{
	unsigned long flags = ngpoll_queue_lock(source->q);
	struct ngpoll_pins *pins = ERR_PTR(-ENOENT);

	if (is_taken(source, handle)) {
		pins = source->buffers[handle]->pins;
		kref_get(&pins->kref);
	}
	ngpoll_queue_unlock(source->q, flags);
	return install(ring, ngpoll_premapped_adopt(ring->file.ctrl, pins), handle);
}

/* To keep their path short, bulk commands do not count in ring->users, so search the slots. */
static bool is_in_use(const struct ngpoll_batch *ring, u8 handle)
{
	const struct ngpoll_batch_list *list;
	struct ngpoll_slot *slot;

	lockdep_assert_held(&ring->q->lock);
	ngpoll_for_each_busy_slot(ring->q, slot) {
		if (slot->req != &ring->bulk)
			continue;
		if (slot->map.premapped == ring->buffers[handle])
			return true;
		if (slot->map.premapped != ring->list_memory)
			continue;
		list = &ring->lists[slot - ring->q->slots];
		if (memchr(list->handles, handle, list->nr_handles))
			return true;
	}
	return ring->users[handle];
}

long ngpoll_batch_unregister(struct ngpoll_batch *ring, unsigned long handle)
{
	struct ngpoll_premapped *buf;
	unsigned long flags;
	long ret;

	if (handle >= NGPOLL_NR_HANDLES)
		return -ENOENT;
	flags = ngpoll_queue_lock(ring->q);
	buf = ring->buffers[(u8)handle];
	ret = !is_taken(ring, handle) ? -ENOENT : is_in_use(ring, handle) ? -EBUSY : 0;
	if (!ret)
		ring->buffers[handle] = &ngpoll_no_buffer;
	ngpoll_queue_unlock(ring->q, flags);
	if (!ret)
		ngpoll_premapped_put(buf);
	return ret;
}

/* A list for each slot that the ring can fill. Where DMA must be synced, nothing goes in bulk. */
int ngpoll_batch_alloc_lists(struct ngpoll_batch *ring)
{
	unsigned int count = min_t(u32, ring->entries, ring->q->depth - 1);
	struct ngpoll_premapped *memory;
	size_t offset = 0;

	ring->lists = kvcalloc(count, sizeof(*ring->lists), GFP_KERNEL_ACCOUNT);
	if (!ring->lists)
		return -ENOMEM;
	memory = ngpoll_premapped_adopt(ring->file.ctrl,
					ngpoll_pins_alloc(count * NGPOLL_BULK_LIST_BYTES));
	if (IS_ERR(memory))
		return PTR_ERR(memory);
	ring->list_memory = memory;
	for (; offset < memory->mapped_len; offset += NGPOLL_BULK_LIST_BYTES)
		ring->lists[ring->nr_lists++] = (struct ngpoll_batch_list) {
			.memory = memory->pins->own + offset,
			.addr = ngpoll_premapped_addr(memory, offset),
		};
	return 0;
}

/* All of the ring's commands have ended. */
void ngpoll_batch_free_buffers(struct ngpoll_batch *ring)
{
	unsigned int handle;

	for (handle = 1; handle < NGPOLL_NR_HANDLES; handle++)
		if (is_taken(ring, handle))
			ngpoll_premapped_put(ring->buffers[handle]);
	if (ring->list_memory)
		ngpoll_premapped_put(ring->list_memory);
	kvfree(ring->lists);
}
