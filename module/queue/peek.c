// SPDX-License-Identifier: GPL-2.0
/*
 * Letting a lessee map its polled completion queue, to see whether a system call would find
 * anything. The queue holds no addresses, and the process can neither write it nor pin it. The
 * mapping keeps the lease alive, so it never shows another lessee's completions.
 */
#include <linux/mm.h>

#include "compat/private.h"
#include "queue/queue.h"

/* Returns 0 if @q cannot be mapped. */
size_t ngpoll_peek_bytes(const struct ngpoll_queue *q)
{
	return q->polled && dma_coherent_is_plain_ram(q->dma_dev) ?
	       PAGE_ALIGN(q->capacity * sizeof(*q->cq)) : 0;
}

/* Once the queue has gone, a process that still polls it reads zeros and gets no signal. */
static vm_fault_t fault(struct vm_fault *vmf)
{
	size_t offset = (vmf->pgoff << PAGE_SHIFT) - NGPOLL_PEEK_OFFSET;
	struct ngpoll_queue *q = vmf->vma->vm_private_data;

	guard(mutex)(&q->peek.lock);
	return vmf_insert_pfn(vmf->vma, vmf->address,
			      q->peek.revoked ? page_to_pfn(ZERO_PAGE(vmf->address)) :
						dma_coherent_pfn((void *)q->cq + offset));
}

static const struct vm_operations_struct peek_ops = { .fault = fault };

/* @vma is shared, starts at NGPOLL_PEEK_OFFSET, and is of a file that holds the lease. */
int ngpoll_peek_mmap(struct ngpoll_queue *q, struct vm_area_struct *vma)
{
	if (vma->vm_end - vma->vm_start > ngpoll_peek_bytes(q))
		return -EINVAL;
	if (vma->vm_flags & VM_WRITE)
		return -EACCES;
	vm_flags_mod(vma, VM_PFNMAP | VM_IO | VM_DONTEXPAND | VM_DONTDUMP | VM_DONTCOPY,
		     VM_MAYWRITE);
	vma->vm_ops = &peek_ops;
	vma->vm_private_data = q;
	guard(mutex)(&q->peek.lock);
	q->peek.mapping = vma->vm_file->f_mapping;
	return 0;
}

/* The lessee's file is being released, so nothing is mapped. */
void ngpoll_peek_end(struct ngpoll_queue *q)
{
	guard(mutex)(&q->peek.lock);
	q->peek.mapping = NULL;
}

/* Before the completion queue is freed. */
void ngpoll_peek_revoke(struct ngpoll_queue *q)
{
	guard(mutex)(&q->peek.lock);
	q->peek.revoked = true;
	if (q->peek.mapping)
		unmap_mapping_range(q->peek.mapping, NGPOLL_PEEK_OFFSET, 0, true);
}
