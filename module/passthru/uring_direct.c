// SPDX-License-Identifier: GPL-2.0
/*
 * The shortest path for io_uring: a plain command whose buffer is in one piece goes straight from
 * the io_uring's SQE to the SQ. It is compiled once for each common kind of client.
 */
#include "cmd/policy.h"
#include "passthru/internal.h"
#include "queue/post.h"

static __always_inline bool borrow(struct io_uring_cmd *ioucmd, unsigned int issue_flags, u64 addr,
				   u8 opcode, struct bio_vec *data)
{
	struct iov_iter iter __uninitialized;

	if (unlikely(io_uring_cmd_import_fixed(addr, data->bv_len,
					       opcode == nvme_cmd_write ? ITER_SOURCE : ITER_DEST,
					       &iter, ioucmd, issue_flags) ||
		     !ngpoll_iter_is_one_piece(&iter)))
		return false;
	*data = (struct bio_vec) {
		iter.bvec->bv_page, iov_iter_count(&iter), ngpoll_iter_offset(&iter)
	};
	to_request(ioucmd)->owns = NGPOLL_OWNS_NOTHING;
	return true;
}

static __always_inline bool pin(struct ngpoll_request *req, const struct ngpoll_queue *q, u64 addr,
				u8 opcode, struct bio_vec *data)
{
	/* The state is only a hint here. It saves a command that must wait from a second pin. */
	if (!ngpoll_buffer_is_one_page(addr, data->bv_len) ||
	    unlikely(READ_ONCE(q->state) != NGPOLL_QUEUE_OPEN ||
		     !ngpoll_buffer_pin_page(req, addr, opcode == nvme_cmd_read)))
		return false;
	data->bv_page = req->page;
	data->bv_offset = offset_in_page(addr);
	return true;
}

/* After false, nothing has been taken, and ngpoll_uring_submit() reads the SQE afresh. */
static __always_inline bool post(struct io_uring_cmd *ioucmd, unsigned int issue_flags,
				 bool registered, bool polled)
{
	const struct nvme_uring_cmd *user = (const void *)ioucmd->sqe->cmd;
	struct ngpoll_file *file = ioucmd->file->private_data;
	union ngpoll_format format = { .word = READ_ONCE(file->ns->format.word) };
	struct bio_vec data = { .bv_len = READ_ONCE(user->data_len) };
	struct ngpoll_request *req = to_request(ioucmd);
	u32 cdw12 = READ_ONCE(user->cdw12);
	u8 opcode = READ_ONCE(user->opcode);
	u64 addr = READ_ONCE(user->addr);
	struct ngpoll_queue *q;
	unsigned long flags;
	bool written;

	if (unlikely(!addr || (READ_ONCE(user->flags) | READ_ONCE(user->metadata_len) |
			       READ_ONCE(user->timeout_ms))) ||
	    (!registered && ioucmd->cmd_op != NVME_URING_CMD_IO &&
	     !take_only_vector(ioucmd, &addr, &data.bv_len)) ||
	    !ngpoll_is_plain(file, format, opcode, READ_ONCE(user->nsid), cdw12, data.bv_len, 0) ||
	    (registered && !borrow(ioucmd, issue_flags, addr, opcode, &data)))
		return false;
	q = polled ? ngpoll_polled_queue(file) : ngpoll_irq_queue(file);
	if (unlikely(q->polled != polled))
		return false;
	/* Checked before the lock, so that a fallback does not lock twice. */
	if (registered ? !ngpoll_fits_in_command(data.bv_offset, data.bv_len,
						 q->caps & NGPOLL_DMA_SGL) :
			 !pin(req, q, addr, opcode, &data))
		return false;
	if (polled) {
		req->queue = q;
		req->ended = false;
	} else {
		req->next = NULL;
		req->chains = true;
	}

	flags = ngpoll_queue_lock_as(q, polled);
	written = likely(format.word == READ_ONCE(file->ns->format.word)) &&
		  ngpoll_queue_write_plain(q, file, user, data, opcode, cdw12, registered);
	if (likely(written)) {
		struct ngpoll_slot *slot = q->free;

		ngpoll_queue_occupy(q, slot, req,
				    polled ? ngpoll_uring_end_polled : ngpoll_uring_end_unpolled,
				    polled ? io_uring_cmd_context(ioucmd) : NULL, opcode,
				    data.bv_len, 0);
		ngpoll_stats_start_plain(q, slot, file->ns, opcode, data.bv_len);
		ngpoll_queue_write_sq_db_or_defer(q);
	}
	ngpoll_queue_unlock_as(q, polled, flags);
	if (unlikely(!written) && !registered)
		ngpoll_buffer_release(req);
	return written;
}

static __always_inline int submit(struct io_uring_cmd *ioucmd, unsigned int issue_flags,
				  bool registered, bool polled)
{
	if (likely(post(ioucmd, issue_flags, registered, polled)))
		return -EIOCBQUEUED;
	return ngpoll_uring_submit(ioucmd, issue_flags);
}

static noinline int registered_polled(struct io_uring_cmd *ioucmd, unsigned int issue_flags)
{
	return submit(ioucmd, issue_flags, true, true);
}

static noinline int registered_unpolled(struct io_uring_cmd *ioucmd, unsigned int issue_flags)
{
	return submit(ioucmd, issue_flags, true, false);
}

static noinline int unregistered_polled(struct io_uring_cmd *ioucmd, unsigned int issue_flags)
{
	return submit(ioucmd, issue_flags, false, true);
}

static noinline int unregistered_unpolled(struct io_uring_cmd *ioucmd, unsigned int issue_flags)
{
	return submit(ioucmd, issue_flags, false, false);
}

int ngpoll_uring_io(struct io_uring_cmd *ioucmd, unsigned int issue_flags)
{
	bool polled = issue_flags & IO_URING_F_IOPOLL;

	if (unlikely(~issue_flags & BIG_ENTRIES))
		return -EOPNOTSUPP;
	if (likely(ioucmd->cmd_op == NVME_URING_CMD_IO && ioucmd->flags & IORING_URING_CMD_FIXED))
		return likely(polled) ? registered_polled(ioucmd, issue_flags) :
					registered_unpolled(ioucmd, issue_flags);
	if (unlikely(ioucmd->cmd_op != NVME_URING_CMD_IO &&
		     ioucmd->cmd_op != NVME_URING_CMD_IO_VEC))
		return -ENOTTY;
	return polled ? unregistered_polled(ioucmd, issue_flags) :
			unregistered_unpolled(ioucmd, issue_flags);
}
