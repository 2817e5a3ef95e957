// SPDX-License-Identifier: GPL-2.0
/* Sending any NVMe command, and the calls that wait for one I/O. */
#include <linux/nvme_ioctl.h>
#include <nvme/types.h>
#include <sys/ioctl.h>

#include "engine.h"

static bool only_reads(uint8_t opcode)
{
	return (opcode & 3) == 2;
}

static bool changes_nothing(const struct ngpoll_ns *ns, uint8_t opcode)
{
	if (opcode == nvme_cmd_flush || (only_reads(opcode) && opcode < FIRST_VENDOR_IO))
		return true;
	if (ns->info.command_set == NGPOLL_SET_KEY_VALUE)
		return opcode == KV_EXIST;
	return opcode == nvme_cmd_compare || opcode == nvme_cmd_verify;
}

static int check_cmd(const struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, bool harmless,
		     struct ngpoll_error *error)
{
	if (!(ns->info.capabilities & NGPOLL_CAN_COMMANDS))
		return ngpoll_fail(error, EOPNOTSUPP,
				   "the %s engine only reads and writes. Use batch, uring_cmd or vfio.",
				   ns->engine->name);
	if (cmd->invalid)
		return ngpoll_fail(error, EINVAL, "%s", cmd->invalid);
	if (!harmless && !(ns->flags & NGPOLL_OPEN_WRITE))
		return ngpoll_fail_read_only(error, ns);
	return 0;
}

int ngpoll_prepare_cmd(struct ngpoll_queue *q, unsigned int ns, const struct ngpoll_cmd *cmd,
		       uint64_t user_data)
{
	int ret = ngpoll_check_room(q, ns);

	ret = ret ?: check_cmd(q->namespaces[ns], cmd,
			       changes_nothing(q->namespaces[ns], cmd->opcode), &q->error);
	if (ret)
		return ret;
	if (cmd->data_bytes > max_data_bytes(q, &q->targets[ns]))
		return ngpoll_fail(&q->error, EINVAL,
				   "a command on this queue moves at most %s, not %s. See max_io_bytes.",
				   SIZE(max_data_bytes(q, &q->targets[ns])), SIZE(cmd->data_bytes));
	if (cmd->metadata_bytes > NGPOLL_MAX_BUFFER_BYTES)
		return ngpoll_fail(&q->error, EINVAL, "a command has at most %s of metadata, not %s.",
				   SIZE(NGPOLL_MAX_BUFFER_BYTES), SIZE(cmd->metadata_bytes));
	if (cmd->data_bytes)
		ret = ngpoll_check_place(q, cmd->data, cmd->data_bytes);
	if (!ret && cmd->metadata_bytes)
		ret = ngpoll_check_place(q, cmd->metadata, cmd->metadata_bytes);
	ret = ret ?: q->engine->stage(q, &(struct request) {
		.target = &q->targets[ns], .cmd = cmd, .user_data = user_data,
	});
	q->outstanding += !ret;
	return ret;
}

/* Returns @status. */
static int describe(struct ngpoll_error *error, const struct ngpoll_ns *ns, const char *what,
		    int status)
{
	char text[128];

	if (status == -EACCES && ns->confined)
		ngpoll_fail(error, EIO,
			    "%s: %s was refused. A partition takes only Read, Write, Compare, Write Zeroes, Flush, Deallocate and Identify. Open the whole namespace.",
			    ns->info.path, what);
	else if (status)
		ngpoll_fail(error, EIO, "%s: %s failed with %s.%s", ns->info.path, what,
			    ngpoll_status_text(status, text, sizeof(text)),
			    status == -EACCES ? " It needs CAP_SYS_ADMIN, or is the driver's own." :
						"");
	return status;
}

static int check_idle(struct ngpoll_queue *q)
{
	if (!q->outstanding)
		return 0;
	return ngpoll_fail(&q->error, EBUSY, "%u I/Os have not ended. Reap them first.",
			   q->outstanding);
}

static int await(struct ngpoll_queue *q, unsigned int ns, const char *what, uint64_t *result)
{
	struct ngpoll_completion done;
	int ret = ngpoll_reap(q, &done, 1, 1);

	if (ret < 0)
		return ret;
	if (result)
		*result = done.result;
	return describe(&q->error, q->namespaces[ns], what, done.status);
}

int ngpoll_execute(struct ngpoll_queue *q, unsigned int ns, const struct ngpoll_cmd *cmd,
		   uint64_t *result)
{
	return check_idle(q) ?: ngpoll_prepare_cmd(q, ns, cmd, 0) ?:
	       await(q, ns, "the command", result);
}

static int transfer(struct ngpoll_queue *q, unsigned int ns, const struct ngpoll_io *io,
		    const char *what)
{
	int ret = check_idle(q) ?: ngpoll_check_target(q, ns) ?: ngpoll_prepare(q, io, 1);

	return ret < 0 ? ret : await(q, ns, what, NULL);
}

int ngpoll_read(struct ngpoll_queue *q, unsigned int ns, uint64_t lba, uint32_t blocks,
		void *buffer)
{
	return transfer(q, ns, &(struct ngpoll_io) {
		.op = NGPOLL_OP_READ, .ns = ns, .lba = lba, .blocks = blocks, .buffer = buffer,
	}, "the read");
}

int ngpoll_write(struct ngpoll_queue *q, unsigned int ns, uint64_t lba, uint32_t blocks,
		 const void *buffer)
{
	return transfer(q, ns, &(struct ngpoll_io) {
		.op = NGPOLL_OP_WRITE, .ns = ns, .lba = lba, .blocks = blocks,
		.buffer = (void *)buffer,
	}, "the write");
}

int ngpoll_flush(struct ngpoll_queue *q)
{
	const struct ngpoll_cmd flush = ngpoll_nvm_flush();
	int status = check_idle(q);
	unsigned int i;
	char text[128];

	if (status)
		return status;
	for (i = 0; i < q->nr_targets; i++) {
		if (q->namespaces[i]->info.capabilities & NGPOLL_CAN_COMMANDS)
			status = ngpoll_execute(q, i, &flush, NULL);
		else if (q->engine->flush)
			status = q->engine->flush(q, i);
		if (status)
			return ngpoll_fail(&q->error, status < 0 ? -status : EIO,
					   "%s: the flush failed with %s, so writes may be lost.",
					   q->namespaces[i]->info.path,
					   ngpoll_status_text(status, text, sizeof(text)));
	}
	return 0;
}

static int execute_on_new_queue(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd,
				const char *what, struct ngpoll_error *error)
{
	struct ngpoll_queue_options options = {
		.size = sizeof(options),
		.depth = 1,
		.max_io_bytes = MAX(cmd->data_bytes, 1),
		.buffer_bytes = MAX(cmd->data_bytes, 1),
	};
	struct ngpoll_cmd own = *cmd;
	struct ngpoll_queue *q;
	int status = ngpoll_queue_create(&ns, 1, &options, &q, error);

	if (status)
		return status;
	if (cmd->data_bytes)
		own.data = memcpy(q->buffer, cmd->data, cmd->data_bytes);
	status = ngpoll_prepare_cmd(q, 0, &own, 0) ?: await(q, 0, what, NULL);
	if (status)
		ngpoll_fail(error, EIO, "%s", q->error.text);
	else if (cmd->data_bytes && only_reads(cmd->opcode))
		memcpy(cmd->data, own.data, cmd->data_bytes);
	ngpoll_queue_destroy(q);
	return status;
}

int ngpoll_execute_aside(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, const char *what,
			 struct ngpoll_error *error)
{
	struct nvme_passthru_cmd64 call = PASSTHRU_FIELDS(cmd, ns->info.nsid);
	int status = check_cmd(ns, cmd, changes_nothing(ns, cmd->opcode), error);

	if (status)
		return status;
	/* Neither has a node for the ioctl. */
	if (ns->vfio || ns->confined)
		return execute_on_new_queue(ns, cmd, what, error);
	status = ioctl(ns->fd, NVME_IOCTL_IO64_CMD, &call);
	return describe(error, ns, what, status < 0 ? -errno : status);
}

int ngpoll_admin(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, uint64_t *result,
		 struct ngpoll_error *error)
{
	int ret = check_cmd(ns, cmd, only_reads(cmd->opcode) && cmd->opcode < FIRST_VENDOR_ADMIN,
			    error);
	uint64_t unwanted;

	if (ret)
		return ret;
	if (cmd->metadata_bytes)
		return ngpoll_fail(error, EINVAL, "an admin command has no metadata. Leave it out.");
	if (cmd->data_bytes > ns->info.max_transfer)
		return ngpoll_fail(error, EINVAL,
				   "%s is over the transfer limit of %s, which is %s. Move it in parts.",
				   SIZE(cmd->data_bytes), ns->info.path,
				   SIZE(ns->info.max_transfer));
	return describe(error, ns, "the admin command",
			ns->engine->admin(ns, cmd, result ?: &unwanted));
}
