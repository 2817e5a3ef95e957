// SPDX-License-Identifier: GPL-2.0
/*
 * A batch ring's file. The ring has a file of its own, because a node that is open for reading only
 * cannot be mapped writable. It has its own inode too, so that its mappings can be revoked.
 */
#include <linux/anon_inodes.h>
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "batch/batch.h"
#include "batch/internal.h"
#include "ctrl/ctrl.h"

static_assert(sizeof(struct ngpoll_ring_indices) == 256 && sizeof(struct ngpoll_ring_setup) == 64);
static_assert(sizeof(struct ngpoll_ring_buffer) == 32 && sizeof(struct ngpoll_ring_vector) == 12);

static const struct file_operations ring_fops;

static noinline long register_buffer(struct ngpoll_batch *ring, void __user *argp)
{
	struct ngpoll_ring_buffer request;

	if (copy_from_user(&request, argp, sizeof(request)))
		return -EFAULT;
	return ngpoll_batch_register(ring, &request);
}

static noinline long share_buffer(struct ngpoll_batch *ring, void __user *argp)
{
	struct ngpoll_ring_share request;
	struct file *source;
	long ret;

	if (copy_from_user(&request, argp, sizeof(request)))
		return -EFAULT;
	if (memchr_inv(request.reserved, 0, sizeof(request.reserved)))
		return -EINVAL;
	source = fget(request.ring);
	if (!source)
		return -EBADF;
	ret = source->f_op == &ring_fops ?
	      ngpoll_batch_share(ring, source->private_data, request.handle) : -EBADF;
	fput(source);
	return ret;
}

static long ring_ioctl(struct file *filp, unsigned int request, unsigned long arg)
{
	struct ngpoll_batch *ring = filp->private_data;

	if (likely(request == NGPOLL_IOCTL_KICK))
		return ngpoll_batch_submit(ring, arg);
	if (request == NGPOLL_IOCTL_REGISTER)
		return register_buffer(ring, (void __user *)arg);
	if (request == NGPOLL_IOCTL_SHARE)
		return share_buffer(ring, (void __user *)arg);
	return request == NGPOLL_IOCTL_UNREGISTER ? ngpoll_batch_unregister(ring, arg) : -ENOTTY;
}

/* A mapping holds a reference on the file, which keeps the ring and its lease alive. */
static int ring_mmap(struct file *filp, struct vm_area_struct *vma)
{
	unsigned long offset, bytes = vma->vm_end - vma->vm_start;
	struct ngpoll_batch *ring = filp->private_data;
	int ret = 0;

	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	if (vma->vm_pgoff == NGPOLL_PEEK_OFFSET >> PAGE_SHIFT)
		return ngpoll_peek_mmap(ring->q, vma);
	if (vma->vm_pgoff || bytes > ring->map_bytes)
		return -EINVAL;
	vm_flags_set(vma, VM_DONTEXPAND);
	for (offset = 0; offset < bytes && !ret; offset += PAGE_SIZE)
		ret = vm_insert_page(vma, vma->vm_start + offset,
				     vmalloc_to_page((void *)ring->shared + offset));
	return ret;
}

/* Wait for all of the ring's commands. No more kicks can come, and the watchdog bounds the wait. */
static void drain(struct ngpoll_batch *ring)
{
	WRITE_ONCE(ring->closing, true);
	ngpoll_queue_sweep(ring->q);
	for (;;) {
		bool all_ended = ngpoll_batch_reached(ring, ring->sq_head);

		/* Taking the queue lock also waits out the reaper that ended the last command. */
		ngpoll_batch_reap(ring);
		if (all_ended)
			return;
		fsleep(USEC_PER_MSEC);
	}
}

static void destroy(struct ngpoll_batch *ring)
{
	ngpoll_batch_free_buffers(ring);
	ngpoll_lease_end(&ring->file);
	fput(ring->node);
	vfree(ring->shared);
	kvfree(ring->cmds);
	kfree(ring);
}

static int ring_release(struct inode *inode, struct file *filp)
{
	struct ngpoll_batch *ring = filp->private_data;

	ngpoll_peek_end(ring->q);
	drain(ring);
	destroy(ring);
	return 0;
}

static const struct file_operations ring_fops = {
	.owner = THIS_MODULE,
	.release = ring_release,
	.unlocked_ioctl = ring_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = ring_mmap,
	.poll = ngpoll_kick_poll,
	.uring_cmd = ngpoll_uring_kick,
	.uring_cmd_iopoll = ngpoll_uring_kick_poll,
};

static int lay_out(struct ngpoll_ring_setup *setup)
{
	u32 end;

	if (setup->version != NGPOLL_RING_VERSION)
		return -EPROTONOSUPPORT;
	if (!setup->entries || setup->entries > NGPOLL_RING_MAX_ENTRIES ||
	    setup->vectors > NGPOLL_RING_MAX_VECTORS ||
	    memchr_inv(setup->reserved, 0, sizeof(setup->reserved)))
		return -EINVAL;

	setup->entries = roundup_pow_of_two(setup->entries);
	setup->vectors = setup->vectors ? roundup_pow_of_two(setup->vectors) : 0;
	setup->features = NGPOLL_FEATURE_METADATA | NGPOLL_FEATURE_URING_KICK |
			  NGPOLL_FEATURE_PEEK |
			  (setup->flags & NGPOLL_LEASE_INTERRUPTS ? NGPOLL_FEATURE_SLEEP : 0);
	setup->sq_offset = sizeof(struct ngpoll_ring_indices);
	setup->cq_offset = setup->sq_offset + setup->entries * sizeof(struct ngpoll_ring_entry);
	end = setup->cq_offset + setup->entries * sizeof(struct ngpoll_ring_completion);
	setup->vector_offset = setup->vectors ? ALIGN(end, SMP_CACHE_BYTES) : 0;
	if (setup->vectors)
		end = setup->vector_offset + setup->vectors * sizeof(struct ngpoll_ring_vector);
	setup->map_bytes = PAGE_ALIGN(end);
	return 0;
}

static int equip(struct ngpoll_batch *ring, const struct ngpoll_ring_setup *setup)
{
	u32 i;

	ring->shared = __vmalloc(setup->map_bytes, GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	ring->cmds = kvcalloc(setup->entries, sizeof(*ring->cmds), GFP_KERNEL_ACCOUNT);
	if (!ring->shared || !ring->cmds)
		return -ENOMEM;
	ring->entries = setup->entries;
	ring->sq = (void *)ring->shared + setup->sq_offset;
	ring->cq = (void *)ring->shared + setup->cq_offset;
	ring->vectors = (void *)ring->shared + setup->vector_offset;
	ring->nr_vectors = setup->vectors;
	ring->map_bytes = setup->map_bytes;
	ring->bulk.owns = NGPOLL_OWNS_COOKIE;
	ngpoll_batch_follow_format(ring);
	init_waitqueue_head(&ring->sleepers);
	for (i = 0; i < ring->entries; i++) {
		ring->cmds[i].ring = ring;
		ring->cmds[i].next = ring->free;
		ring->free = &ring->cmds[i];
	}
	ring->q = ngpoll_lease(&ring->file, setup->flags);
	if (IS_ERR(ring->q))
		return PTR_ERR(ring->q);
	ngpoll_queue_renew(ring->q, ngpoll_batch_end_bulk);
	return setup->vectors ? ngpoll_batch_alloc_lists(ring) : 0;
}

/* After a failure, the caller still owns @ring. */
static int open_ring(struct ngpoll_batch *ring)
{
	char name[NGPOLL_FILE_NAME_SIZE];
	int fd = get_unused_fd_flags(O_CLOEXEC);
	struct file *filp;

	if (fd < 0)
		return fd;
	filp = anon_inode_create_getfile(ngpoll_file_name(ring->file.ns, name), &ring_fops, ring,
					 O_RDWR, NULL);
	if (IS_ERR(filp)) {
		put_unused_fd(fd);
		return PTR_ERR(filp);
	}
	fd_install(fd, filp);
	return fd;
}

int ngpoll_batch_setup(struct file *node, void __user *argp)
{
	const struct ngpoll_file *opened = node->private_data;
	struct ngpoll_ring_setup setup;
	struct ngpoll_batch *ring;
	int ret;

	if (copy_from_user(&setup, argp, sizeof(setup)))
		return -EFAULT;
	ret = lay_out(&setup);
	if (ret)
		return ret;
	ring = kzalloc(sizeof(*ring), GFP_KERNEL_ACCOUNT);
	if (!ring)
		return -ENOMEM;
	ngpoll_batch_init_buffers(ring);
	ring->node = get_file(node);
	ring->file.ctrl = opened->ctrl;
	ring->file.ns = opened->ns;
	ring->file.admin_cred = opened->admin_cred;
	ring->file.access = opened->access;
	ring->file.partition = opened->partition;

	ret = equip(ring, &setup);
	if (!ret) {
		setup.queue_id = ring->q->id;
		setup.peek_bytes = ngpoll_peek_bytes(ring->q);
		ret = copy_to_user(argp, &setup, sizeof(setup)) ? -EFAULT : open_ring(ring);
	}
	if (ret < 0)
		destroy(ring);
	return ret;
}
