// SPDX-License-Identifier: GPL-2.0
#include "protection.h"

#include <crc/crc-t10dif.h>
#include <crc/crc64.h>
#include <nvme/types.h>

#include "error.h"

enum field { GUARD, APP_TAG, REF_TAG, FIELDS };

/* The fields follow each other in this order, each with its most significant byte first. */
static const struct {
	const char *name;
	uint16_t check;
	uint8_t bytes[2];	/* with a short guard, and with a long one */
} fields[FIELDS] = {
	[GUARD] = { "guard", NVME_IO_PRINFO_PRCHK_GUARD, { 2, 8 } },
	[APP_TAG] = { "application tag", NVME_IO_PRINFO_PRCHK_APP, { 2, 2 } },
	[REF_TAG] = { "reference tag", NVME_IO_PRINFO_PRCHK_REF, { 4, 6 } },
};

struct block {
	uint64_t lba;
	uint8_t *data, *metadata;
	uint8_t *tuple;		/* inside the metadata */
};

static unsigned int bytes_of(const struct target *t, enum field field)
{
	return fields[field].bytes[t->format->protection_size > 8];
}

static uint64_t all_ones(const struct target *t, enum field field)
{
	return UINT64_MAX >> (64 - 8 * bytes_of(t, field));
}

static struct block block_at(const struct target *t, const struct ngpoll_cmd *cmd, size_t index)
{
	const struct ngpoll_format *format = t->format;
	struct block b = {
		.lba = (cmd->cdw10 | (uint64_t)cmd->cdw11 << 32) + index,
		.data = (uint8_t *)cmd->data + index * t->unit,
	};

	b.metadata = t->metadata ? (uint8_t *)cmd->metadata + index * t->metadata :
				   b.data + t->info->block_size;
	b.tuple = b.metadata +
		  (format->protection_first ? 0 : format->metadata_size - format->protection_size);
	return b;
}

/* The guard covers the data, and the metadata before the tuple. */
static uint64_t guard_of(const struct target *t, const struct block *b)
{
	unsigned int data = t->info->block_size, metadata = b->tuple - b->metadata;

	if (bytes_of(t, GUARD) == sizeof(uint64_t))
		return fio_crc64_nvme(fio_crc64_nvme(0, b->data, data), b->metadata, metadata);
	return fio_crc_t10dif(fio_crc_t10dif(0, b->data, data), b->metadata, metadata);
}

static uint64_t right_value(const struct options *o, const struct target *t, const struct block *b,
			    enum field field)
{
	if (field == GUARD)
		return guard_of(t, b);
	return field == APP_TAG ? o->app_tag : b->lba & all_ones(t, REF_TAG);
}

void protection_fill(const struct options *o, const struct target *t, const struct ngpoll_cmd *cmd)
{
	unsigned int index, byte;
	enum field field;

	for (index = 0; index < cmd->data_bytes / t->unit; index++) {
		struct block b = block_at(t, cmd, index);
		uint8_t *out = b.tuple;

		for (field = 0; field < FIELDS; field++) {
			uint64_t value = right_value(o, t, &b, field);

			for (byte = bytes_of(t, field); byte--; )
				*out++ = value >> 8 * byte;
		}
	}
}

static int check_block(const struct options *o, const struct target *t, const struct block *b,
		       struct ngpoll_error *error)
{
	bool numbered = t->info->protection_type != NVME_NS_DPS_PI_TYPE3;
	const uint8_t *in = b->tuple;
	uint64_t found[FIELDS] = {};
	enum field field;
	unsigned int byte;

	for (field = 0; field < FIELDS; field++)
		for (byte = bytes_of(t, field); byte--; )
			found[field] = found[field] << 8 | *in++;
	/* Tags of all ones, as in a block that was never written, turn the checks off. */
	if (found[APP_TAG] == all_ones(t, APP_TAG) &&
	    (numbered || found[REF_TAG] == all_ones(t, REF_TAG)))
		return 0;

	for (field = 0; field < (numbered ? FIELDS : REF_TAG); field++) {
		uint64_t mask = field == APP_TAG ? o->app_tag_mask : UINT64_MAX, right;

		if (!(o->checks & fields[field].check))
			continue;
		right = right_value(o, t, b, field);
		if ((found[field] ^ right) & mask)
			return ngpoll_fail(error, EILSEQ, "%s: the %s of block %ju is %#jx, not %#jx.",
					   t->info->path, fields[field].name, (uintmax_t)b->lba,
					   (uintmax_t)found[field], (uintmax_t)right);
	}
	return 0;
}

int protection_check(const struct options *o, const struct target *t, const struct ngpoll_cmd *cmd,
		     struct ngpoll_error *error)
{
	unsigned int index;
	int ret = 0;

	for (index = 0; index < cmd->data_bytes / t->unit && !ret; index++) {
		struct block b = block_at(t, cmd, index);

		ret = check_block(o, t, &b, error);
	}
	return ret;
}
