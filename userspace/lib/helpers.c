// SPDX-License-Identifier: GPL-2.0
/* Building the commands of the admin, NVM, Zoned and Key Value sets. */
#include <assert.h>
#include <nvme/types.h>

#include "engine.h"

#define DEALLOCATE	(1U << 2)
#define EVERY_ZONE	(1U << 8)
#define COUNT_LISTED	(1U << 16)	/* a report counts the zones in it, and not all there are */
/* A copy has PRACT once for its reads and once for its writes. */
#define RENEW_PROTECTION	(1U << 15 | 1U << 29)

static_assert(sizeof(struct nvme_dsm_range) == NGPOLL_DEALLOCATE_RANGE_BYTES, "range size");
static_assert(sizeof(struct nvme_copy_range) == NGPOLL_COPY_RANGE_BYTES, "range size");

static struct ngpoll_cmd invalid(const char *why)
{
	return (struct ngpoll_cmd) { .invalid = why };
}

static bool whole_dwords(uint32_t bytes)
{
	return bytes && bytes % 4 == 0;
}

struct ngpoll_cmd ngpoll_cmd_identify(uint8_t cns, uint8_t command_set, uint32_t nsid, void *page)
{
	return (struct ngpoll_cmd) {
		.opcode = nvme_admin_identify,
		.nsid = nsid,
		.cdw10 = cns,
		.cdw11 = (uint32_t)command_set << 24,
		.data = page,
		.data_bytes = NVME_IDENTIFY_DATA_SIZE,
	};
}

struct ngpoll_cmd ngpoll_cmd_get_log(uint8_t log, uint32_t nsid, uint64_t offset, void *data,
				     uint32_t bytes)
{
	uint32_t last_dword = bytes / 4 - 1;

	if (!whole_dwords(bytes) || offset % 4)
		return invalid("a log is read in multiples of 4 bytes, from such an offset.");
	return (struct ngpoll_cmd) {
		.opcode = nvme_admin_get_log_page,
		.nsid = nsid,
		.cdw10 = log | last_dword << 16,
		.cdw11 = last_dword >> 16,
		.cdw12 = offset,
		.cdw13 = offset >> 32,
		.data = data,
		.data_bytes = bytes,
	};
}

struct ngpoll_cmd ngpoll_nvm_flush(void)
{
	return (struct ngpoll_cmd) { .opcode = nvme_cmd_flush };
}

static struct ngpoll_cmd on_blocks(uint8_t opcode, uint64_t lba, uint32_t blocks, bool protect)
{
	if (!blocks || blocks > MAX_BLOCKS_PER_COMMAND)
		return invalid("a command covers 1 to 65536 blocks. Send more in parts.");
	return (struct ngpoll_cmd) {
		.opcode = opcode,
		.cdw10 = lba,
		.cdw11 = lba >> 32,
		.cdw12 = (blocks - 1) | (protect ? NVME_IO_PRINFO_PRACT << 16 : 0),
		.cdw14 = lba,	/* the reference tag */
	};
}

static struct ngpoll_cmd with_blocks(const struct ngpoll_ns *ns, uint8_t opcode, uint64_t lba,
				     uint32_t blocks, const void *buffer)
{
	const struct ngpoll_info *info = &ns->info;
	struct ngpoll_cmd cmd = on_blocks(opcode, lba, blocks, info->protection_type);
	uint64_t metadata = (uint64_t)blocks * info->metadata_size;
	uint64_t data = (uint64_t)blocks * info->block_size +
			(info->metadata_extended ? metadata : 0);

	if (!info->block_size)
		return invalid("the namespace has no blocks. Use the commands of its own set.");
	cmd.data = (void *)buffer;
	/* Too much stays too much, and is refused with the limit. */
	cmd.data_bytes = MIN(data, UINT32_MAX);
	if (metadata && !info->metadata_extended) {
		cmd.metadata = (char *)buffer + data;
		cmd.metadata_bytes = metadata;
	}
	return cmd;
}

struct ngpoll_cmd ngpoll_nvm_read(const struct ngpoll_ns *ns, uint64_t lba, uint32_t blocks,
				  void *buffer)
{
	return with_blocks(ns, nvme_cmd_read, lba, blocks, buffer);
}

struct ngpoll_cmd ngpoll_nvm_write(const struct ngpoll_ns *ns, uint64_t lba, uint32_t blocks,
				   const void *buffer)
{
	return with_blocks(ns, nvme_cmd_write, lba, blocks, buffer);
}

struct ngpoll_cmd ngpoll_nvm_compare(const struct ngpoll_ns *ns, uint64_t lba, uint32_t blocks,
				     const void *buffer)
{
	if (ns->info.protection_type)
		return invalid("a drive makes no protection information for a Compare. Fill in a struct ngpoll_cmd with your own.");
	return with_blocks(ns, nvme_cmd_compare, lba, blocks, buffer);
}

struct ngpoll_cmd ngpoll_nvm_write_zeroes(const struct ngpoll_ns *ns, uint64_t lba, uint32_t blocks)
{
	return on_blocks(nvme_cmd_write_zeroes, lba, blocks, ns->info.protection_type);
}

struct ngpoll_cmd ngpoll_nvm_verify(uint64_t lba, uint32_t blocks)
{
	return on_blocks(nvme_cmd_verify, lba, blocks, false);
}

static const char *fault_in_ranges(const struct ngpoll_range *ranges, unsigned int count)
{
	if (!count || count > NGPOLL_MAX_RANGES)
		return "a command takes 1 to 256 ranges. Send more in parts.";
	while (count--)
		if (!ranges[count].blocks)
			return "a range has no blocks. Leave it out.";
	return NULL;
}

struct ngpoll_cmd ngpoll_nvm_deallocate(const struct ngpoll_range *ranges, unsigned int count,
					void *buffer)
{
	const char *fault = fault_in_ranges(ranges, count);
	unsigned int i;

	if (fault)
		return invalid(fault);
	for (i = 0; i < count; i++) {
		struct nvme_dsm_range range = {
			.nlb = htole32(ranges[i].blocks), .slba = htole64(ranges[i].lba),
		};

		memcpy((char *)buffer + i * sizeof(range), &range, sizeof(range));
	}
	return (struct ngpoll_cmd) {
		.opcode = nvme_cmd_dsm,
		.cdw10 = count - 1,
		.cdw11 = DEALLOCATE,
		.data = buffer,
		.data_bytes = count * NGPOLL_DEALLOCATE_RANGE_BYTES,
	};
}

struct ngpoll_cmd ngpoll_nvm_copy(const struct ngpoll_ns *ns, const struct ngpoll_range *ranges,
				  unsigned int count, uint64_t to_lba, void *buffer)
{
	const char *fault = fault_in_ranges(ranges, count);
	unsigned int i;

	if (fault)
		return invalid(fault);
	for (i = 0; i < count; i++) {
		struct nvme_copy_range range = {
			.nlb = htole16(ranges[i].blocks - 1), .slba = htole64(ranges[i].lba),
		};

		if (ranges[i].blocks > MAX_BLOCKS_PER_COMMAND)
			return invalid("a range to copy has at most 65536 blocks. Split it.");
		memcpy((char *)buffer + i * sizeof(range), &range, sizeof(range));
	}
	return (struct ngpoll_cmd) {
		.opcode = nvme_cmd_copy,
		.cdw10 = to_lba,
		.cdw11 = to_lba >> 32,
		.cdw12 = (count - 1) | (ns->info.protection_type ? RENEW_PROTECTION : 0),
		.cdw14 = to_lba,	/* the reference tag */
		.data = buffer,
		.data_bytes = count * NGPOLL_COPY_RANGE_BYTES,
	};
}

struct ngpoll_cmd ngpoll_zns_append(const struct ngpoll_ns *ns, uint64_t zone_lba, uint32_t blocks,
				    const void *buffer)
{
	struct ngpoll_cmd cmd = with_blocks(ns, nvme_zns_cmd_append, zone_lba, blocks, buffer);

	/* The drive moves the reference tag on to where the data lands. Type 3 has no such tag. */
	if (ns->info.protection_type && ns->info.protection_type != NVME_NS_DPS_PI_TYPE3)
		cmd.cdw12 |= NVME_IO_ZNS_APPEND_PIREMAP << 16;
	return cmd;
}

struct ngpoll_cmd ngpoll_zns_manage(uint64_t zone_lba, enum ngpoll_zone_action action)
{
	bool all = zone_lba == NGPOLL_ALL_ZONES;

	if (action < NGPOLL_ZONE_CLOSE || action > NGPOLL_ZONE_OFFLINE)
		return invalid("a zone can be closed, finished, opened, reset or taken offline.");
	return (struct ngpoll_cmd) {
		.opcode = nvme_zns_cmd_mgmt_send,
		.cdw10 = all ? 0 : zone_lba,
		.cdw11 = all ? 0 : zone_lba >> 32,
		.cdw13 = action | (all ? EVERY_ZONE : 0),
	};
}

struct ngpoll_cmd ngpoll_zns_report(uint64_t from_lba, void *buffer, uint32_t bytes)
{
	if (!whole_dwords(bytes) || bytes < sizeof(struct nvme_zone_report))
		return invalid("a zone report takes 64 bytes, and 64 more for each zone.");
	return (struct ngpoll_cmd) {
		.opcode = nvme_zns_cmd_mgmt_recv,
		.cdw10 = from_lba,
		.cdw11 = from_lba >> 32,
		.cdw12 = bytes / 4 - 1,
		.cdw13 = COUNT_LISTED,
		.data = buffer,
		.data_bytes = bytes,
	};
}

static struct ngpoll_cmd on_key(uint8_t opcode, const void *key, size_t key_bytes, const void *data,
				uint32_t bytes)
{
	uint32_t words[NGPOLL_MAX_KEY_BYTES / sizeof(uint32_t)] = {};

	if (!key_bytes || key_bytes > sizeof(words))
		return invalid("a key has 1 to 16 bytes.");
	memcpy(words, key, key_bytes);
	return (struct ngpoll_cmd) {
		.opcode = opcode,
		.cdw2 = le32toh(words[0]),
		.cdw3 = le32toh(words[1]),
		.cdw10 = bytes,
		.cdw11 = key_bytes,
		.cdw14 = le32toh(words[2]),
		.cdw15 = le32toh(words[3]),
		.data = (void *)data,
		.data_bytes = bytes,
	};
}

struct ngpoll_cmd ngpoll_kv_store(const void *key, size_t key_bytes, const void *value,
				  uint32_t bytes)
{
	return on_key(KV_STORE, key, key_bytes, value, bytes);
}

struct ngpoll_cmd ngpoll_kv_retrieve(const void *key, size_t key_bytes, void *value, uint32_t bytes)
{
	return on_key(KV_RETRIEVE, key, key_bytes, value, bytes);
}

struct ngpoll_cmd ngpoll_kv_delete(const void *key, size_t key_bytes)
{
	return on_key(KV_DELETE, key, key_bytes, NULL, 0);
}

struct ngpoll_cmd ngpoll_kv_exist(const void *key, size_t key_bytes)
{
	return on_key(KV_EXIST, key, key_bytes, NULL, 0);
}

struct ngpoll_cmd ngpoll_kv_list(const void *first_key, size_t key_bytes, void *buffer,
				 uint32_t bytes)
{
	return on_key(KV_LIST, first_key, key_bytes, buffer, bytes);
}
