// SPDX-License-Identifier: GPL-2.0
/* Usage: first-read DRIVE. Reads block 0 through the batch ring, and prints how it starts. */
#include <err.h>
#include <libngpoll.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct ngpoll_queue_options options = {
		.size = sizeof(options),
		.flags = NGPOLL_QUEUE_POLLED,
		.depth = 1,
	};
	const struct ngpoll_info *info;
	struct ngpoll_queue *queue;
	struct ngpoll_error error;
	struct ngpoll_ns *ns;
	unsigned char *block;
	int i;

	if (argc != 2)
		errx(2, "name a drive, such as /dev/ng64n1");
	if (ngpoll_open(argv[1], NGPOLL_ENGINE_BATCH, 0, &ns, &error))
		errx(1, "%s", error.text);

	info = ngpoll_info(ns);
	options.max_io_bytes = info->block_size;
	options.buffer_bytes = info->block_size + info->metadata_size;
	if (ngpoll_queue_create(&ns, 1, &options, &queue, &error))
		errx(1, "%s", error.text);

	block = ngpoll_queue_buffer(queue);
	if (ngpoll_read(queue, 0, 0, 1, block))
		errx(1, "%s", ngpoll_queue_error(queue));
	for (i = 0; i < 16; i++)
		printf("%02x", block[i]);
	putchar('\n');

	ngpoll_queue_destroy(queue);
	ngpoll_close(ns);
	return 0;
}
