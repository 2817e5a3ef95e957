// SPDX-License-Identifier: GPL-2.0
/* Each channel is a polled queue, and all of SPDK's memory is one pool that the queues share. */
#include <spdk/env.h>
#include <spdk/json.h>
#include <spdk/likely.h>
#include <spdk/nvme_spec.h>
#include <spdk/string.h>

#include "bdev.h"

#define REAP_AT_ONCE	128
#define DWORD_SHIFT	2

struct disk {
	struct spdk_bdev bdev;
	struct ngpoll_ns *ns;
	uint32_t depth;
	char *drive;
};

struct channel {
	struct ngpoll_queue *queue;
	struct spdk_poller *poller;
};

static struct ngpoll_pool *pool;
static struct spdk_mem_map *memory_map;

/* A region that the pool refuses fails only the I/O in it, so SPDK's other users may go on. */
static int follow_memory(void *unused, struct spdk_mem_map *map,
			 enum spdk_mem_map_notify_action action, void *memory, size_t bytes)
{
	struct ngpoll_error error;
	int ret = action == SPDK_MEM_MAP_NOTIFY_REGISTER ?
		  ngpoll_register(pool, memory, bytes, &error) :
		  ngpoll_unregister(pool, memory, &error);

	if (ret == -ENOSPC)
		SPDK_ERRLOG("SPDK's memory is in more than %d pieces, and ngpoll bdevs cannot use the rest. Reserve it in one piece, with --mem-size.\n",
			    NGPOLL_MAX_POOL_GIB);
	else if (ret && ret != -ENOENT)
		SPDK_ERRLOG("%s\n", error.text);
	return 0;
}

static int stage_transfer(struct ngpoll_queue *queue, const struct spdk_bdev_io *io, uint16_t op)
{
	if (spdk_likely(io->u.bdev.iovcnt == 1))
		return ngpoll_prepare(queue, &(struct ngpoll_io) {
			.user_data = (uintptr_t)io, .op = op,
			.lba = io->u.bdev.offset_blocks, .blocks = io->u.bdev.num_blocks,
			.buffer = io->u.bdev.iovs[0].iov_base,
		}, 1);
	return ngpoll_prepare_vectored(queue, &(struct ngpoll_vectored_io) {
		.user_data = (uintptr_t)io, .op = op,
		.lba = io->u.bdev.offset_blocks, .blocks = io->u.bdev.num_blocks,
		.vectors = io->u.bdev.iovs, .count = io->u.bdev.iovcnt,
	}, 1);
}

static int stage(struct ngpoll_queue *queue, struct spdk_bdev_io *io)
{
	const struct disk *disk = io->bdev->ctxt;
	struct ngpoll_range range;
	struct ngpoll_cmd cmd;

	if (io->type == SPDK_BDEV_IO_TYPE_READ)
		return stage_transfer(queue, io, NGPOLL_OP_READ);
	if (io->type == SPDK_BDEV_IO_TYPE_WRITE)
		return stage_transfer(queue, io, NGPOLL_OP_WRITE |
				      (io->u.bdev.nvme_cdw12.raw &
				       SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS ? NGPOLL_FUA : 0));

	range = (struct ngpoll_range) { io->u.bdev.offset_blocks, io->u.bdev.num_blocks };
	if (io->type == SPDK_BDEV_IO_TYPE_FLUSH)
		cmd = ngpoll_nvm_flush();
	else if (io->type == SPDK_BDEV_IO_TYPE_WRITE_ZEROES)
		cmd = ngpoll_nvm_write_zeroes(disk->ns, range.lba, range.blocks);
	else if (io->type == SPDK_BDEV_IO_TYPE_UNMAP)
		/* An I/O's context is in SPDK's memory too. */
		cmd = ngpoll_nvm_deallocate(&range, 1, io->driver_ctx);
	else
		cmd = (struct ngpoll_cmd) { .invalid = "an ngpoll bdev takes no such I/O." };
	return ngpoll_prepare_cmd(queue, 0, &cmd, (uintptr_t)io);
}

static void start(struct ngpoll_queue *queue, struct spdk_bdev_io *io)
{
	int ret = stage(queue, io);

	if (spdk_likely(ret >= 0))
		return;
	if (ret != -EBUSY)
		SPDK_ERRLOG("%s: %s\n", io->bdev->name, ngpoll_queue_error(queue));
	spdk_bdev_io_complete(io, ret == -EBUSY ? SPDK_BDEV_IO_STATUS_NOMEM :
						  SPDK_BDEV_IO_STATUS_FAILED);
}

static struct ngpoll_queue *queue_of(struct spdk_io_channel *channel)
{
	return ((struct channel *)spdk_io_channel_get_ctx(channel))->queue;
}

static void start_with_buffer(struct spdk_io_channel *channel, struct spdk_bdev_io *io, bool got)
{
	if (got)
		start(queue_of(channel), io);
	else
		spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_FAILED);
}

/* SPDK supplies a read's buffer on request, and replaces one that is misaligned. */
static bool needs_buffer(const struct spdk_bdev_io *io)
{
	const struct iovec *first = io->u.bdev.iovs;

	if (io->type != SPDK_BDEV_IO_TYPE_READ && io->type != SPDK_BDEV_IO_TYPE_WRITE)
		return false;
	return io->u.bdev.iovcnt != 1 || !first->iov_base ||
	       (uintptr_t)first->iov_base % (1 << DWORD_SHIFT);
}

static void submit_request(struct spdk_io_channel *channel, struct spdk_bdev_io *io)
{
	if (spdk_unlikely(needs_buffer(io)))
		spdk_bdev_io_get_buf(io, start_with_buffer,
				     io->u.bdev.num_blocks * io->bdev->blocklen);
	else
		start(queue_of(channel), io);
}

static void finish(struct ngpoll_queue *queue, struct spdk_bdev_io *io, int status)
{
	if (spdk_likely(!status))
		spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_SUCCESS);
	/* The driver has reset the controller, and the command may not have run. */
	else if (status == -EINTR)
		start(queue, io);
	else if (status > 0)
		spdk_bdev_io_complete_nvme_status(io, 0, status >> 8 & 7, status & 0xff);
	else
		spdk_bdev_io_complete_aio_status(io, status);
}

/* One reap also sends all that has been staged since the last. */
static int poll_channel(void *context)
{
	struct ngpoll_queue *queue = ((struct channel *)context)->queue;
	struct ngpoll_completion done[REAP_AT_ONCE];
	int i, count = ngpoll_reap(queue, done, 0, REAP_AT_ONCE);

	for (i = 0; i < count; i++)
		finish(queue, (struct spdk_bdev_io *)(uintptr_t)done[i].user_data, done[i].status);
	return count > 0 ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

static int create_channel(void *device, void *context)
{
	struct channel *channel = context;
	struct disk *disk = device;
	struct ngpoll_queue_options options = {
		.size = sizeof(options), .flags = NGPOLL_QUEUE_POLLED, .depth = disk->depth,
		.max_io_bytes = disk->bdev.max_rw_size * disk->bdev.blocklen,
	};
	struct ngpoll_error error;
	int ret = ngpoll_queue_create(&disk->ns, 1, &options, &channel->queue, &error);

	if (ret) {
		SPDK_ERRLOG("%s: %s\n", disk->bdev.name, error.text);
		return ret;
	}
	ret = ngpoll_queue_attach(channel->queue, pool);
	if (ret)
		SPDK_ERRLOG("%s: %s\n", disk->bdev.name, ngpoll_queue_error(channel->queue));
	else
		channel->poller = SPDK_POLLER_REGISTER(poll_channel, channel, 0);
	if (channel->poller)
		return 0;
	ngpoll_queue_destroy(channel->queue);
	return ret ?: -ENOMEM;
}

static void destroy_channel(void *device, void *context)
{
	struct channel *channel = context;

	spdk_poller_unregister(&channel->poller);
	ngpoll_queue_destroy(channel->queue);
}

static struct spdk_io_channel *get_io_channel(void *disk)
{
	return spdk_get_io_channel(disk);
}

static bool io_type_supported(void *disk, enum spdk_bdev_io_type type)
{
	uint32_t can = ngpoll_info(((struct disk *)disk)->ns)->capabilities;

	return type == SPDK_BDEV_IO_TYPE_READ || type == SPDK_BDEV_IO_TYPE_WRITE ||
	       type == SPDK_BDEV_IO_TYPE_FLUSH ||
	       (type == SPDK_BDEV_IO_TYPE_UNMAP && can & NGPOLL_CAN_DEALLOCATE) ||
	       (type == SPDK_BDEV_IO_TYPE_WRITE_ZEROES && can & NGPOLL_CAN_WRITE_ZEROES);
}

static void write_config_json(struct spdk_bdev *bdev, struct spdk_json_write_ctx *json)
{
	const struct disk *disk = bdev->ctxt;

	spdk_json_write_object_begin(json);
	spdk_json_write_named_string(json, "method", "bdev_ngpoll_create");
	spdk_json_write_named_object_begin(json, "params");
	spdk_json_write_named_string(json, "name", bdev->name);
	spdk_json_write_named_string(json, "drive", disk->drive);
	spdk_json_write_named_uint32(json, "depth", disk->depth);
	spdk_json_write_object_end(json);
	spdk_json_write_object_end(json);
}

static void free_disk(struct disk *disk)
{
	ngpoll_close(disk->ns);
	free(disk->bdev.name);
	free(disk->drive);
	free(disk);
}

/* The last channel has gone, and so have the queues. */
static void end_destruct(void *disk)
{
	spdk_bdev_destruct_done(&((struct disk *)disk)->bdev, 0);
	free_disk(disk);
}

static int destruct(void *disk)
{
	spdk_io_device_unregister(disk, end_destruct);
	return 1;
}

static const struct spdk_bdev_fn_table operations = {
	.destruct = destruct,
	.submit_request = submit_request,
	.io_type_supported = io_type_supported,
	.get_io_channel = get_io_channel,
	.write_config_json = write_config_json,
};

static int fail(struct ngpoll_error *error, int code, const char *subject, const char *text)
{
	snprintf(error->text, sizeof(error->text), "%s: %s", subject, text);
	return -code;
}

static int open_disk(struct disk *disk, struct ngpoll_error *error)
{
	int ret = ngpoll_open(disk->drive, NGPOLL_ENGINE_BATCH, NGPOLL_OPEN_WRITE, &disk->ns,
			      error);
	struct spdk_bdev *bdev = &disk->bdev;
	const struct ngpoll_info *info;

	if (ret)
		return ret;
	info = ngpoll_info(disk->ns);
	if (info->command_set != NGPOLL_SET_NVM || info->metadata_size)
		return fail(error, EOPNOTSUPP, info->path,
			    "a bdev needs plain blocks, without zones or metadata. Name another namespace.");
	bdev->ctxt = disk;
	bdev->module = &bdev_ngpoll_module;
	bdev->fn_table = &operations;
	bdev->product_name = "ngpoll disk";
	bdev->blocklen = info->block_size;
	bdev->blockcnt = info->blocks;
	bdev->write_cache = !!(info->capabilities & NGPOLL_HAS_WRITE_CACHE);
	bdev->required_alignment = DWORD_SHIFT;
	bdev->max_num_segments = NGPOLL_MAX_VECTORS;
	bdev->max_rw_size = info->max_transfer / info->block_size;
	bdev->max_write_zeroes = bdev->max_rw_size;
	bdev->max_unmap = INT32_MAX;
	bdev->max_unmap_segments = 1;
	return 0;
}

int bdev_ngpoll_create(const char *name, const char *drive, uint32_t depth,
		       struct ngpoll_error *error)
{
	struct disk *disk;
	int ret;

	if (!depth || depth > NGPOLL_MAX_DEPTH)
		return fail(error, EINVAL, name,
			    "depth must be from 1 to " SPDK_STRINGIFY(NGPOLL_MAX_DEPTH) ".");
	disk = calloc(1, sizeof(*disk));
	if (!disk)
		return fail(error, ENOMEM, name, "out of memory.");
	disk->depth = depth;
	disk->drive = strdup(drive);
	disk->bdev.name = strdup(name);
	ret = disk->drive && disk->bdev.name ? open_disk(disk, error) :
					       fail(error, ENOMEM, name, "out of memory.");
	if (!ret) {
		spdk_io_device_register(disk, create_channel, destroy_channel,
					sizeof(struct channel), name);
		ret = spdk_bdev_register(&disk->bdev);
		if (!ret)
			return 0;
		spdk_io_device_unregister(disk, NULL);
		fail(error, -ret, name,
		     ret == -EEXIST ? "a bdev has this name already. Choose another." :
				      strerror(-ret));
	}
	free_disk(disk);
	return ret;
}

static void module_fini(void)
{
	spdk_mem_map_free(&memory_map);
	ngpoll_pool_destroy(pool);
	pool = NULL;
}

static int module_init(void)
{
	static const struct spdk_mem_map_ops follower = { .notify_cb = follow_memory };
	int ret = ngpoll_pool_create(&pool, NULL);

	if (ret)
		return ret;
	memory_map = spdk_mem_map_alloc(0, &follower, NULL);
	return memory_map ? 0 : -ENOMEM;
}

static int get_ctx_size(void)
{
	return NGPOLL_DEALLOCATE_RANGE_BYTES;
}

struct spdk_bdev_module bdev_ngpoll_module = {
	.name = "ngpoll",
	.module_init = module_init,
	.module_fini = module_fini,
	.get_ctx_size = get_ctx_size,
};

SPDK_BDEV_MODULE_REGISTER(ngpoll, &bdev_ngpoll_module)
