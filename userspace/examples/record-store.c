// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: record-store [--format] PARTITION FOLDER
 *
 * A store of numbered records, one to a page, which survives a crash or a power cut. It serves two
 * UNIX datagram sockets in FOLDER, each from a thread with its own queue. A client binds a socket
 * of its own, and connects it to one of these:
 *
 *   append  takes a record's bytes, and answers with its number once the record is durable.
 *   fetch   takes a number, and answers with that number and the record's bytes. If there is no
 *           such record, the answer is the number alone.
 *
 * Numbers are 64 bits wide, in the host's byte order, and start at 1. No data is ever copied in
 * the program: the sockets and the drive both use the frames of one pool.
 */
#include <err.h>
#include <errno.h>
#include <libngpoll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define PAGE		4096
#define GROUP		32		/* the most records in one commit */
#define FRAMES		(2 * GROUP)	/* for each thread */

/*
 * Page 0 holds an empty record. Each later one links to the checksum of the one before. No two runs
 * write the same checksum, so what an earlier run left beyond a torn commit never joins the log.
 */
struct page {
	uint64_t checksum;	/* of the rest, up to the end of the record */
	uint64_t link;
	uint32_t run;
	uint32_t bytes;
	uint64_t number;	/* a reply to a fetch starts here */
	char record[PAGE - 4 * sizeof(uint64_t)];
};

struct frame {
	struct page *page;
	struct sockaddr_un client;
	socklen_t client_bytes;
	uint64_t wanted;
	struct frame *next;
};

struct server {
	struct ngpoll_queue *queue;
	struct frame frames[FRAMES], *free;
	int socket, epoll;
	bool listening;
};

static struct ngpoll_ns *partition;
static struct ngpoll_pool *pool;
static uint32_t this_run, blocks_per_page, largest_group;
static uint64_t nr_pages;
static _Atomic uint64_t last_durable;

/* FNV-1a. A real store would take a faster and stronger sum. */
static uint64_t checksum_of(const struct page *page)
{
	const unsigned char *byte = (const unsigned char *)&page->link;
	uint64_t sum = 0xcbf29ce484222325;

	while (byte < (const unsigned char *)page->record + page->bytes)
		sum = (sum ^ *byte++) * 0x100000001b3;
	return sum;
}

static bool is_intact(const struct page *page, uint64_t number)
{
	return page->number == number && page->bytes <= sizeof(page->record) &&
	       page->checksum == checksum_of(page);
}

/* Returns the checksum. The frame's last owner may have left bytes after the record. */
static uint64_t seal(struct page *page, uint64_t number, uint64_t link)
{
	memset(page->record + page->bytes, 0, sizeof(page->record) - page->bytes);
	page->number = number;
	page->link = link;
	page->run = this_run;
	return page->checksum = checksum_of(page);
}

static int checked(const struct server *s, int ret)
{
	if (ret < 0)
		errx(1, "%s", ngpoll_queue_error(s->queue));
	return ret;
}

static void die_of(const char *what, int status)
{
	char text[128];

	errx(1, "%s failed with %s", what, ngpoll_status_text(status, text, sizeof(text)));
}

static void release(struct server *s, struct frame *frame)
{
	frame->next = s->free;
	s->free = frame;
}

/* Each thread makes its own queue, on the pool that they share. */
static void create_queue(struct server *s, struct page *pages)
{
	struct ngpoll_queue_options options = {
		.size = sizeof(options), .depth = FRAMES, .max_io_bytes = largest_group * PAGE,
	};
	struct ngpoll_error error;
	unsigned int i;

	if (ngpoll_queue_create(&partition, 1, &options, &s->queue, &error))
		errx(1, "%s", error.text);
	checked(s, ngpoll_queue_attach(s->queue, pool));
	for (i = 0; i < FRAMES; i++) {
		s->frames[i].page = &pages[i];
		release(s, &s->frames[i]);
	}
}

static void open_socket(struct server *s, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct epoll_event readable = { .events = EPOLLIN };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", name);
	unlink(name);
	s->socket = socket(AF_UNIX, SOCK_DGRAM, 0);
	s->epoll = epoll_create1(0);
	if (bind(s->socket, (struct sockaddr *)&address, sizeof(address)) ||
	    epoll_ctl(s->epoll, EPOLL_CTL_ADD, checked(s, ngpoll_queue_fd(s->queue)), &readable))
		err(1, "cannot listen on %s", name);
}

/* Send what is staged, and sleep until the drive or, if there is @room, a client has something. */
static void sleep_until_work(struct server *s, bool room)
{
	struct epoll_event event = { .events = EPOLLIN };

	checked(s, ngpoll_submit(s->queue));
	if (room != s->listening &&
	    epoll_ctl(s->epoll, room ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, s->socket, &event))
		err(1, "epoll_ctl");
	s->listening = room;
	if (epoll_wait(s->epoll, &event, 1, -1) < 0 && errno != EINTR)
		err(1, "epoll_wait");
}

/* Returns the next free frame with a message at @into, or NULL. Others' sizes are ignored. */
static struct frame *receive(struct server *s, void *into, size_t least, size_t most)
{
	struct frame *frame = s->free;
	ssize_t bytes;

	do {
		frame->client_bytes = sizeof(frame->client);
		bytes = recvfrom(s->socket, into, most, MSG_DONTWAIT | MSG_TRUNC,
				 (struct sockaddr *)&frame->client, &frame->client_bytes);
		if (bytes < 0)
			return NULL;
	} while ((size_t)bytes < least || (size_t)bytes > most);
	frame->page->bytes = bytes;
	s->free = frame->next;
	return frame;
}

/* A client that has gone, or leaves its answers unread, misses this one and holds nobody up. */
static void answer(struct server *s, struct frame *frame, const void *data, size_t bytes)
{
	sendto(s->socket, data, bytes, MSG_DONTWAIT, (struct sockaddr *)&frame->client,
	       frame->client_bytes);
	release(s, frame);
}

struct group {
	struct frame *frames[GROUP];
	struct iovec vectors[GROUP];
	unsigned int count;
};

/* One write makes the whole group durable, wherever its frames are. */
static void commit(struct server *s, const struct group *group)
{
	struct ngpoll_vectored_io io = {
		.op = NGPOLL_OP_WRITE | NGPOLL_FUA,
		.lba = group->frames[0]->page->number * blocks_per_page,
		.blocks = group->count * blocks_per_page,
		.vectors = group->vectors,
		.count = group->count,
	};

	checked(s, ngpoll_prepare_vectored(s->queue, &io, 1));
}

static void acknowledge(struct server *s, struct group *group)
{
	unsigned int i;

	last_durable = group->frames[group->count - 1]->page->number;
	for (i = 0; i < group->count; i++)
		answer(s, group->frames[i], &group->frames[i]->page->number, sizeof(uint64_t));
	group->count = 0;
	if (last_durable == nr_pages - 1)
		warnx("the partition is full, so no more appends are answered");
}

/* Records gather in one group while the other is written, so the log never has a hole. */
static void serve_appends(struct server *s, uint64_t link)
{
	struct group groups[2] = {}, *gathering = &groups[0], *writing = &groups[1];
	uint64_t next = last_durable + 1;
	struct ngpoll_completion done;
	struct frame *frame;

	for (;;) {
		while (gathering->count < largest_group && next < nr_pages &&
		       (frame = receive(s, s->free->page->record, 1,
					sizeof(frame->page->record)))) {
			link = seal(frame->page, next++, link);
			gathering->frames[gathering->count] = frame;
			gathering->vectors[gathering->count++] =
				(struct iovec) { frame->page, PAGE };
		}
		if (checked(s, ngpoll_reap(s->queue, &done, 0, 1))) {
			/* A reset of the drive ends a command that may not have run. */
			if (done.status == -EINTR)
				commit(s, writing);
			else if (done.status)
				die_of("a commit", done.status);
			else
				acknowledge(s, writing);
		}
		if (!writing->count && gathering->count) {
			writing = gathering;
			gathering = &groups[writing == &groups[0]];
			commit(s, writing);
		}
		sleep_until_work(s, gathering->count < largest_group && next < nr_pages);
	}
}

static void start_fetch(struct server *s, struct frame *frame)
{
	struct ngpoll_io io = {
		.op = NGPOLL_OP_READ,
		.lba = frame->wanted * blocks_per_page,
		.blocks = blocks_per_page,
		.buffer = frame->page,
		.user_data = (uintptr_t)frame,
	};

	if (frame->wanted && frame->wanted <= last_durable)
		checked(s, ngpoll_prepare(s->queue, &io, 1));
	else
		answer(s, frame, &frame->wanted, sizeof(frame->wanted));
}

static void end_fetch(struct server *s, struct frame *frame, int status)
{
	const struct page *page = frame->page;

	if (status == -EINTR)
		start_fetch(s, frame);
	else if (status)
		die_of("a read", status);
	else if (!is_intact(page, frame->wanted))
		errx(1, "record %llu is damaged", (unsigned long long)frame->wanted);
	else
		answer(s, frame, &page->number, sizeof(page->number) + page->bytes);
}

static void *serve_fetches(void *pages)
{
	struct ngpoll_completion done[FRAMES];
	struct server s = {};
	struct frame *frame;
	int i, count;

	create_queue(&s, pages);
	open_socket(&s, "fetch");
	for (;;) {
		while (s.free &&
		       (frame = receive(&s, &s.free->wanted, sizeof(uint64_t), sizeof(uint64_t))))
			start_fetch(&s, frame);
		count = checked(&s, ngpoll_reap(s.queue, done, 0, FRAMES));
		for (i = 0; i < count; i++)
			end_fetch(&s, (struct frame *)(uintptr_t)done[i].user_data, done[i].status);
		sleep_until_work(&s, s.free);
	}
	return NULL;
}

/* Find the end of the log. Returns the last record's checksum. */
static uint64_t recover(struct server *s, bool format)
{
	struct page *page = s->free->page;
	uint64_t number, link = 0;

	if (format) {
		page->bytes = 0;
		seal(page, 0, 0);
		if (ngpoll_write(s->queue, 0, 0, blocks_per_page, page))
			errx(1, "%s", ngpoll_queue_error(s->queue));
	}
	for (number = 0; number < nr_pages; number++) {
		if (ngpoll_read(s->queue, 0, number * blocks_per_page, blocks_per_page, page))
			errx(1, "%s", ngpoll_queue_error(s->queue));
		if (!is_intact(page, number) || (number && page->link != link))
			break;
		link = page->checksum;
	}
	if (!number)
		errx(1, "%s holds no store. --format makes one, and destroys what is there.",
		     ngpoll_info(partition)->path);
	/* What has been read may still be only in the drive's cache. */
	checked(s, ngpoll_flush(s->queue));
	last_durable = number - 1;
	return link;
}

static void open_partition(const char *name)
{
	const struct ngpoll_info *info;
	struct ngpoll_error error;

	if (ngpoll_open(name, NGPOLL_ENGINE_BATCH, NGPOLL_OPEN_WRITE, &partition, &error))
		errx(1, "%s", error.text);
	info = ngpoll_info(partition);
	if (!info->partition)
		errx(1, "%s is a whole disk. Name one of its partitions.", info->path);
	if (!info->block_size || info->block_size > PAGE || info->metadata_size)
		errx(1, "%s needs blocks of at most %d bytes, without metadata", name, PAGE);
	blocks_per_page = PAGE / info->block_size;
	nr_pages = info->blocks / blocks_per_page;
	largest_group = info->max_transfer < GROUP * PAGE ? info->max_transfer / PAGE : GROUP;
}

int main(int argc, char **argv)
{
	bool format = argc > 1 && !strcmp(argv[1], "--format");
	struct page *pages = aligned_alloc(PAGE, 2 * FRAMES * PAGE);
	struct ngpoll_error error;
	struct server s = {};
	pthread_t fetcher;
	uint64_t link;

	if (argc != 3 + format)
		errx(2, "usage: record-store [--format] PARTITION FOLDER");
	this_run = arc4random();
	open_partition(argv[argc - 2]);
	if (chdir(argv[argc - 1]))
		err(1, "cannot enter %s", argv[argc - 1]);
	if (ngpoll_pool_create(&pool, &error) ||
	    ngpoll_register(pool, pages, 2 * FRAMES * PAGE, &error))
		errx(1, "%s", error.text);

	create_queue(&s, pages);
	link = recover(&s, format);
	errno = pthread_create(&fetcher, NULL, serve_fetches, pages + FRAMES);
	if (errno)
		err(1, "cannot start a thread");
	open_socket(&s, "append");
	serve_appends(&s, link);
}
