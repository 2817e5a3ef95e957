// SPDX-License-Identifier: GPL-2.0
/* bdev_ngpoll_create and bdev_ngpoll_delete, for RPC clients and configuration files. */
#include <spdk/rpc.h>

#include "bdev.h"

struct parameters {
	char *name;
	char *drive;
	uint32_t depth;
};

/* A deletion takes only the first. */
static const struct spdk_json_object_decoder decoders[] = {
	{ "name", offsetof(struct parameters, name), spdk_json_decode_string, false },
	{ "drive", offsetof(struct parameters, drive), spdk_json_decode_string, false },
	{ "depth", offsetof(struct parameters, depth), spdk_json_decode_uint32, true },
};

static void create_bdev(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	struct ngpoll_error error = {
		"give \"name\" and \"drive\" as strings. \"depth\" is optional."
	};
	struct parameters given = { .depth = BDEV_NGPOLL_DEPTH };
	int ret = SPDK_JSONRPC_ERROR_INVALID_PARAMS;

	if (!spdk_json_decode_object(json, decoders, SPDK_COUNTOF(decoders), &given))
		ret = bdev_ngpoll_create(given.name, given.drive, given.depth, &error);
	if (ret) {
		spdk_jsonrpc_send_error_response(request, ret, error.text);
	} else {
		struct spdk_json_write_ctx *result = spdk_jsonrpc_begin_result(request);

		spdk_json_write_string(result, given.name);
		spdk_jsonrpc_end_result(request, result);
	}
	free(given.name);
	free(given.drive);
}
SPDK_RPC_REGISTER("bdev_ngpoll_create", create_bdev, SPDK_RPC_RUNTIME)

static void report_deletion(void *request, int ret)
{
	if (ret)
		spdk_jsonrpc_send_error_response(request, ret, ret != -ENODEV ? strerror(-ret) :
						 "no ngpoll bdev has this name. bdev_get_bdevs lists them.");
	else
		spdk_jsonrpc_send_bool_response(request, true);
}

static void delete_bdev(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	struct parameters given = {};
	int ret;

	if (spdk_json_decode_object(json, decoders, 1, &given)) {
		spdk_jsonrpc_send_error_response(request, SPDK_JSONRPC_ERROR_INVALID_PARAMS,
						 "give \"name\" as a string, and nothing else.");
	} else {
		ret = spdk_bdev_unregister_by_name(given.name, &bdev_ngpoll_module, report_deletion,
						   request);
		if (ret)
			report_deletion(request, ret);
	}
	free(given.name);
}
SPDK_RPC_REGISTER("bdev_ngpoll_delete", delete_bdev, SPDK_RPC_RUNTIME)
