// SPDX-License-Identifier: GPL-2.0
/*
 * Command timeouts. One periodic round checks every command, so that no command needs a timer. A
 * command's clock starts when a round first sees it, so a timeout is never early.
 */
#include "ctrl/internal.h"
#include "queue/trace.h"

#define PERIOD		(HZ / 2)
#define MAX_AGE_MS	S32_MAX

struct round {
	struct ngpoll_ctrl *ctrl;
	u32 elapsed_ms;
	bool slow;	/* a command has been in flight since the last round */
	bool late;	/* a command is past its timeout */
	bool stuck;	/* a command needs a reset to end it */
	bool irq_lost;
	unsigned int nr_aborts, abort_room;
	struct {
		u16 queue, command;
	} aborts[NGPOLL_MAX_ABORTS];
};

static u32 timeout_ms(const struct ngpoll_queue *q, const struct ngpoll_slot *slot)
{
	u32 seconds = q->id ? READ_ONCE(ngpoll_params.io_timeout) :
			      READ_ONCE(ngpoll_params.admin_timeout);

	return min_t(u32, slot->clock.timeout_ms ?: seconds * MSEC_PER_SEC, MAX_AGE_MS / 2);
}

static void report(const struct ngpoll_queue *q, const struct ngpoll_slot *slot, bool reset)
{
	char name[NGPOLL_COMMAND_NAME_SIZE];

	trace_ngpoll_timeout(q, slot->id, reset);
	dev_warn_ratelimited(&q->ctrl->dev,
			     "queue %u: command %#x (%s) timed out after %u ms; %s\n",
			     q->id, slot->id, ngpoll_slot_name(slot, name), timeout_ms(q, slot),
			     reset ? "ending it" : "aborting it");
}

/* A late I/O command gets an Abort when the drive has room for one, and a second timeout. */
static void escalate(struct round *round, struct ngpoll_queue *q, struct ngpoll_slot *slot)
{
	round->late = true;
	if (!q->id || slot->clock.age_ms > 2 * timeout_ms(q, slot)) {
		if (!round->stuck)
			report(q, slot, true);
		round->stuck = true;
		return;
	}
	if (slot->clock.aborted || !round->abort_room)
		return;
	slot->clock.aborted = true;
	round->abort_room--;
	report(q, slot, false);
	round->aborts[round->nr_aborts].queue = q->id;
	round->aborts[round->nr_aborts++].command = slot->id;
}

/* Returns whether any command was in flight in the last round too. */
static bool age_commands(struct ngpoll_queue *q, u32 elapsed_ms)
{
	struct ngpoll_slot *slot;
	bool slow = false;

	ngpoll_for_each_busy_slot(q, slot) {
		u64 age = slot->clock.age_ms;

		if (ngpoll_slot_awaits_event(q, slot))
			continue;
		slow |= age;
		slot->clock.age_ms = age ? min_t(u64, age + elapsed_ms, MAX_AGE_MS) : 1;
	}
	return slow;
}

static void check_busy_queue(struct round *round, struct ngpoll_queue *q)
{
	struct ngpoll_slot *slot;

	ngpoll_queue_write_sq_db(q);
	if (!age_commands(q, round->elapsed_ms)) {
		/*
		 * The event request never ages, but its interrupt can be lost like any other. Other
		 * commands are left for the next round, which can tell whether their interrupt was
		 * lost.
		 */
		if (!ngpoll_queue_is_busy(q, NVME_NSID_ALL))
			ngpoll_queue_reap(q);
		return;
	}

	/* An interrupt can be lost, and is shut down when the last of its CPUs goes offline. */
	if (!q->polled && !q->irq_lost && ngpoll_queue_has_completion(q)) {
		dev_notice_ratelimited(&q->ctrl->dev,
				       "queue %u: a completion raised no interrupt; polling for more\n",
				       q->id);
		q->irq_lost = true;
	}
	/* Reap polled queues too, because an idle application does not poll. */
	ngpoll_queue_reap(q);
	/* Completions that matched no command may have filled the CQ. */
	if (ngpoll_queue_cq_is_filling(q))
		ngpoll_queue_write_cq_db(q);
	round->slow = true;
	ngpoll_for_each_busy_slot(q, slot)
		if (slot->clock.age_ms > timeout_ms(q, slot))
			escalate(round, q, slot);
}

/* A round with elapsed_ms 0 only polls the queues whose interrupts are lost. */
static void check_queue(struct round *round, struct ngpoll_queue *q)
{
	unsigned long flags;

	if (!round->elapsed_ms && !READ_ONCE(q->irq_lost))
		return;
	flags = ngpoll_queue_lock(q);
	if (q->irq_lost)
		ngpoll_queue_reap(q);
	if (round->elapsed_ms) {
		q->irq_lost &= q->counters.completed != q->completed_when_checked;
		if (q->in_flight)
			check_busy_queue(round, q);
		q->completed_when_checked = q->counters.completed;
		if (q->backlog.nr_commands || q->spare_entries)
			queue_work(ngpoll_watchdog_wq, &q->sweep_work);
	}
	round->irq_lost |= q->irq_lost;
	ngpoll_queue_unlock(q, flags);
}

static void abort_ended(struct ngpoll_request *req)
{
	/* Pairs with the acquire in is_free(). */
	smp_store_release(&container_of(req, struct ngpoll_abort, req)->busy, false);
}

static bool is_free(const struct ngpoll_abort *abort)
{
	/* Pairs with the release in abort_ended(). */
	return !smp_load_acquire(&abort->busy);
}

static unsigned int abort_room(const struct ngpoll_ctrl *ctrl)
{
	unsigned int i, room = 0;

	for (i = 0; i < NGPOLL_MAX_ABORTS && i <= ctrl->id->acl; i++)
		room += is_free(&ctrl->watchdog.aborts[i]);
	return room;
}

static void send_aborts(struct round *round)
{
	struct ngpoll_ctrl *ctrl = round->ctrl;
	unsigned int i, sent = 0;

	for (i = 0; i < NGPOLL_MAX_ABORTS && sent < round->nr_aborts; i++) {
		struct ngpoll_abort *abort = &ctrl->watchdog.aborts[i];
		struct ngpoll_cmd cmd = {
			.sqe.abort.opcode = nvme_admin_abort_cmd,
			.sqe.abort.sqid = cpu_to_le16(round->aborts[sent].queue),
			.sqe.abort.cid = round->aborts[sent].command,
			.req = &abort->req,
			.end = abort_ended,
		};

		if (!is_free(abort))
			continue;
		abort->busy = true;
		if (ngpoll_queue_submit(ctrl->admin, &cmd, NULL))
			abort->busy = false;
		sent++;
	}
}

static bool has_failed(const struct round *round)
{
	struct ngpoll_ctrl *ctrl = round->ctrl;
	u32 csts = ngpoll_regs_status(ctrl);

	if ((csts & (NVME_CSTS_CFS | NVME_CSTS_RDY)) == NVME_CSTS_RDY)
		return false;
	/* CSTS is also all ones during link recovery or a firmware activation. */
	if (csts == ~0U && !round->late && !pci_channel_offline(ctrl->pdev))
		return false;
	dev_err_ratelimited(&ctrl->dev, "the controller has failed or is gone (CSTS %#x)\n", csts);
	return true;
}

/* Commands do not age while the controller is paused to activate firmware. */
static bool is_fw_paused(struct ngpoll_ctrl *ctrl, u32 elapsed_ms)
{
	struct ngpoll_watchdog *watchdog = &ctrl->watchdog;
	u32 csts = watchdog->was_slow ? ngpoll_regs_status(ctrl) : 0;
	bool paused = csts == ~0U ? ctrl->recovery.activations : csts & NVME_CSTS_PP;
	bool fw_paused = paused && watchdog->fw_paused_ms < ngpoll_activation_limit_ms(ctrl);

	if (!paused)
		watchdog->fw_paused_ms = 0;
	else if (fw_paused)
		watchdog->fw_paused_ms += elapsed_ms;
	if (fw_paused != watchdog->fw_paused) {
		WRITE_ONCE(watchdog->fw_paused, fw_paused);
		wake_up_all(&ctrl->changed);
	}
	return fw_paused;
}

/* Returns whether a queue has lost its interrupt and needs polling. */
static bool check_controller(struct ngpoll_ctrl *ctrl)
{
	unsigned long elapsed = jiffies - ctrl->watchdog.last_round;
	struct round round = { .ctrl = ctrl };
	struct ngpoll_queue *q;
	unsigned int i;

	if (elapsed >= PERIOD) {
		round.elapsed_ms = jiffies_to_msecs(elapsed);
		if (is_fw_paused(ctrl, round.elapsed_ms))
			round.elapsed_ms = 1;
		round.abort_room = abort_room(ctrl);
		ctrl->watchdog.last_round += elapsed;
	}
	check_queue(&round, ctrl->admin);
	ngpoll_for_each_io_queue(ctrl, i, q)
		check_queue(&round, q);
	if (round.elapsed_ms)
		ctrl->watchdog.was_slow = round.slow;
	if (round.slow && (has_failed(&round) || round.stuck))
		ngpoll_recover(ctrl);
	else
		send_aborts(&round);
	ngpoll_events_post(ctrl);
	return round.irq_lost;
}

static void check_link(struct ngpoll_ctrl *ctrl)
{
	unsigned int seconds = READ_ONCE(ngpoll_params.admin_timeout);

	if (time_is_after_jiffies(ctrl->recovery.link_lost + seconds * HZ))
		return;
	dev_err(&ctrl->dev, "the link did not recover within %u s\n", seconds);
	ngpoll_ctrl_fail(ctrl);
}

static void watch(struct work_struct *work)
{
	struct ngpoll_ctrl *ctrl = container_of(work, struct ngpoll_ctrl, watchdog.work.work);
	bool irq_lost = false;

	guard(ngpoll_noio)();
	guard(mutex)(&ctrl->state_lock);
	if (ctrl->state == NGPOLL_CTRL_DEAD)
		return;
	if (ctrl->recovery.suspended & NGPOLL_SUSPENDED_FOR_LINK)
		check_link(ctrl);
	else if (!ctrl->recovery.suspended)
		irq_lost = check_controller(ctrl);
	queue_delayed_work(ngpoll_watchdog_wq, &ctrl->watchdog.work, irq_lost ? 1 : PERIOD);
}

void ngpoll_watchdog_init(struct ngpoll_ctrl *ctrl)
{
	INIT_DELAYED_WORK(&ctrl->watchdog.work, watch);
}

void ngpoll_watchdog_start(struct ngpoll_ctrl *ctrl)
{
	ctrl->watchdog.last_round = jiffies;
	queue_delayed_work(ngpoll_watchdog_wq, &ctrl->watchdog.work, PERIOD);
}

void ngpoll_watchdog_stop(struct ngpoll_ctrl *ctrl)
{
	cancel_delayed_work_sync(&ctrl->watchdog.work);
}
