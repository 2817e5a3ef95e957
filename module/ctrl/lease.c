// SPDX-License-Identifier: GPL-2.0
/* Dedicated queues. An open file leases one, and keeps it until the file is released. */
#include <linux/capability.h>
#include <linux/cred.h>

#include "ctrl/internal.h"
#include "uapi/ngpoll.h"

/*
 * Root may have max_leases leases, and so may all other users together. The other users must leave
 * one dedicated queue for root. @lessee is INVALID_UID for root.
 */
static int check_share(struct ngpoll_ctrl *ctrl, kuid_t lessee)
{
	unsigned int i, usable = 0, by_kind = 0, by_user = 0;
	struct ngpoll_queue *q;

	lockdep_assert_held(&ctrl->scan_lock);
	ngpoll_for_each_io_queue(ctrl, i, q) {
		usable += q->dedicated && !(READ_ONCE(q->pauses) & NGPOLL_PAUSE_REDIRECTED);
		if (!READ_ONCE(q->leased))
			continue;
		by_kind += uid_valid(q->lessee) == uid_valid(lessee);
		by_user += uid_eq(q->lessee, lessee);
	}
	if (by_kind >= ctrl->max_leases)
		return -EBUSY;
	if (!uid_valid(lessee))
		return 0;
	if (by_user >= READ_ONCE(ngpoll_params.max_user_queues))
		return -EDQUOT;
	return by_kind + 1 < usable ? 0 : -EBUSY;
}

/* Prefers a queue that is in the wanted mode already. */
static struct ngpoll_queue *find_vacant(struct ngpoll_ctrl *ctrl, bool polled)
{
	struct ngpoll_queue *q, *vacant = NULL;
	unsigned int i;

	ngpoll_for_each_io_queue(ctrl, i, q) {
		/* Pairs with the release in ngpoll_lease_end(). */
		if (!q->dedicated || smp_load_acquire(&q->leased) ||
		    READ_ONCE(q->pauses) & NGPOLL_PAUSE_REDIRECTED)
			continue;
		if (q->polled == polled)
			return q;
		vacant = vacant ?: q;
	}
	return vacant;
}

/* A drive is told whether a queue raises interrupts only when it creates the queue. */
static int recreate(struct ngpoll_queue *q, bool polled)
{
	struct ngpoll_ctrl *ctrl = q->ctrl;
	unsigned long faults = READ_ONCE(ctrl->recovery.faults);
	int ret = ngpoll_delete_hw_queue(q);

	if (!ret) {
		guard(mutex)(&ctrl->state_lock);
		ret = ctrl->state == NGPOLL_CTRL_LIVE ? ngpoll_queue_set_polled(q, polled) : -EINTR;
	}
	ret = ngpoll_errno(ret ?: ngpoll_create_hw_queue(q, 0));
	if (ret != -EINTR)
		return ret;
	if (ngpoll_ctrl_is_ending(ctrl))
		return -ENODEV;
	/* Deleting or creating the queue may cause the fault, and each retry would cost a reset. */
	return READ_ONCE(ctrl->recovery.faults) != faults ? -EIO : -EINTR;
}

static struct ngpoll_queue *lease_locked(struct ngpoll_file *file, bool polled)
{
	kuid_t lessee = ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN) ? INVALID_UID :
									   current_uid();
	struct ngpoll_queue *q;
	int ret;

	guard(mutex)(&file->ctrl->hw_queue_lock);
	if (file->leased.polled)
		return ERR_PTR(-EEXIST);
	if (ngpoll_ctrl_is_ending(file->ctrl))
		return ERR_PTR(-ENODEV);
	ret = check_share(file->ctrl, lessee);
	if (ret)
		return ERR_PTR(ret);
	q = find_vacant(file->ctrl, polled);
	if (!q)
		return ERR_PTR(-EBUSY);
	ret = q->polled == polled && q->on_device ? 0 : recreate(q, polled);
	if (ret)
		return ERR_PTR(ret);

	q->lessee = lessee;
	q->lease_nsid = file->ns->nsid;
	scoped_guard(spinlock_irq, &q->lock) {
		put_pid(q->holder);
		q->holder = get_task_pid(current, PIDTYPE_TGID);
	}
	WRITE_ONCE(q->leased, true);
	/* Publishes the queue's mode to ngpoll_polled_queue(). */
	smp_store_release(&file->leased.polled, q);
	/* Publishes it to ngpoll_irq_queue(). On a polled queue, nobody would reap unpolled I/O. */
	smp_store_release(&file->leased.irq, polled ? NULL : q);
	return q;
}

struct ngpoll_queue *ngpoll_lease(struct ngpoll_file *file, unsigned long flags)
{
	struct ngpoll_ctrl *ctrl = file->ctrl;
	struct ngpoll_queue *q;

	if (flags & ~NGPOLL_LEASE_INTERRUPTS)
		return ERR_PTR(-EINVAL);
	guard(ngpoll_noio)();
	/* A reset ends the commands that recreate a queue. */
	do {
		if (wait_event_killable(ctrl->changed,
					READ_ONCE(ctrl->state) != NGPOLL_CTRL_RESETTING) ||
		    mutex_lock_killable(&ctrl->scan_lock))
			return ERR_PTR(-EINTR);
		q = lease_locked(file, !(flags & NGPOLL_LEASE_INTERRUPTS));
		mutex_unlock(&ctrl->scan_lock);
	} while (q == ERR_PTR(-EINTR));
	return q;
}

/* All of the file's commands have ended. Takes no lock, so a close never waits for a format. */
void ngpoll_lease_end(struct ngpoll_file *file)
{
	if (!file->leased.polled)
		return;
	/* Orders our last use of the queue before the next lease's change of its mode. */
	smp_store_release(&file->leased.polled->leased, false);
}
