// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: block-server SOCKET DRIVE...
 *
 * One io_uring serves several drives and a socket, and sleeps when all are quiet.
 * It takes one client on a UNIX socket of type SOCK_SEQPACKET. Each message is a
 * struct request, and is answered, in any order, by the request with its status
 * filled in and then, if that is 0, the block.
 */
#include <err.h>
#include <libngpoll.h>
#include <liburing.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#define DEPTH		32
#define MAX_DRIVES	16
#define MAX_BLOCK	4096

struct request {
	uint64_t lba;
	uint32_t drive;
	int32_t status;
};

/* The drive reads straight into what the socket then sends. */
struct slot {
	struct request request;
	char block[MAX_BLOCK];
};

/* An io_uring entry's user_data is one of these, above the number of a slot or a drive. */
enum event { RECEIVED, SENT, KICKED, WOKEN };
#define TAG(event, number)	((uint64_t)(event) << 32 | (number))

static struct ngpoll_ns *drives[MAX_DRIVES];
static unsigned int nr_drives, reading[MAX_DRIVES];
static bool staged[MAX_DRIVES], awaited[MAX_DRIVES];
static struct ngpoll_queue *queue;
static struct io_uring ring;
static struct slot *slots;
static int client;

static struct io_uring_sqe *next_sqe(void)
{
	return io_uring_get_sqe(&ring);
}

static void receive(unsigned int slot)
{
	struct io_uring_sqe *sqe = next_sqe();

	io_uring_prep_recv(sqe, client, &slots[slot].request, sizeof(struct request), 0);
	sqe->user_data = TAG(RECEIVED, slot);
}

static void reply(unsigned int slot, int status)
{
	struct request *request = &slots[slot].request;
	size_t bytes = status ? 0 : ngpoll_info(drives[request->drive])->block_size;
	struct io_uring_sqe *sqe = next_sqe();

	request->status = status;
	io_uring_prep_send(sqe, client, request, sizeof(*request) + bytes, MSG_NOSIGNAL);
	sqe->user_data = TAG(SENT, slot);
}

static void start_read(unsigned int slot, size_t received)
{
	const struct request *request = &slots[slot].request;
	struct ngpoll_io io = {
		.user_data = slot,
		.op = NGPOLL_OP_READ,
		.ns = request->drive,
		.lba = request->lba,
		.blocks = 1,
		.buffer = slots[slot].block,
	};

	if (received != sizeof(*request) || request->drive >= nr_drives ||
	    ngpoll_prepare(queue, &io, 1) < 0) {
		reply(slot, -EINVAL);
		return;
	}
	reading[io.ns]++;
	staged[io.ns] = true;
}

/* Returns false once the client has gone. */
static bool handle(const struct io_uring_cqe *cqe)
{
	unsigned int number = (uint32_t)cqe->user_data;
	enum event event = cqe->user_data >> 32;

	if (event == RECEIVED && cqe->res > 0)
		start_read(number, cqe->res);
	else if (event == SENT && cqe->res > 0)
		receive(number);
	else if (event == RECEIVED || event == SENT)
		return false;
	else if (cqe->res < 0)
		errx(1, "a kick failed: %s", strerror(-cqe->res));
	else if (event == WOKEN)
		awaited[number] = false;
	return true;
}

static void answer_finished_reads(void)
{
	struct ngpoll_completion done[DEPTH];
	int i, count = ngpoll_collect(queue, done, DEPTH);

	for (i = 0; i < count; i++) {
		reading[slots[done[i].user_data].request.drive]--;
		reply(done[i].user_data, done[i].status);
	}
}

/* A busy drive always has one kick that waits. New reads meanwhile get one that does not. */
static void kick_drives(void)
{
	unsigned int drive;

	for (drive = 0; drive < nr_drives; drive++) {
		bool wait = reading[drive] && !awaited[drive];
		struct io_uring_sqe *sqe;

		if (!wait && !staged[drive])
			continue;
		sqe = next_sqe();
		ngpoll_prepare_kick(queue, drive, wait, sqe);
		sqe->user_data = TAG(wait ? WOKEN : KICKED, drive);
		awaited[drive] |= wait;
		staged[drive] = false;
	}
}

static void serve(void)
{
	struct io_uring_cqe *cqe;
	unsigned int slot;

	for (slot = 0; slot < DEPTH; slot++)
		receive(slot);
	for (;;) {
		io_uring_submit_and_wait(&ring, 1);
		while (!io_uring_peek_cqe(&ring, &cqe)) {
			if (!handle(cqe))
				return;
			io_uring_cqe_seen(&ring, cqe);
		}
		answer_finished_reads();
		kick_drives();
	}
}

static void open_drives(char **names)
{
	struct ngpoll_queue_options options = {
		.size = sizeof(options),
		.depth = DEPTH,
		.max_io_bytes = MAX_BLOCK,
		.buffer_bytes = DEPTH * sizeof(struct slot),
	};
	struct ngpoll_error error;

	for (; *names; names++) {
		if (ngpoll_open(*names, NGPOLL_ENGINE_BATCH, 0, &drives[nr_drives], &error))
			errx(1, "%s", error.text);
		if (ngpoll_info(drives[nr_drives++])->metadata_size)
			errx(1, "%s has metadata, for which a slot has no room", *names);
	}
	if (ngpoll_queue_create(drives, nr_drives, &options, &queue, &error))
		errx(1, "%s", error.text);
	slots = ngpoll_queue_buffer(queue);
}

static int accept_client(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0), fd;

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", path) >=
	    (int)sizeof(address.sun_path))
		errx(2, "%s is too long for a socket's name", path);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 1))
		err(1, "cannot listen on %s", path);
	fd = accept(listener, NULL, NULL);
	unlink(path);
	return fd;
}

int main(int argc, char **argv)
{
	int ret;

	if (argc < 3 || argc > 2 + MAX_DRIVES)
		errx(2, "name a socket, and 1 to %d drives", MAX_DRIVES);
	open_drives(argv + 2);
	/* Room for one entry from each slot and each drive, so next_sqe() never fails. */
	ret = io_uring_queue_init(DEPTH + MAX_DRIVES, &ring, 0);
	if (ret)
		errx(1, "cannot create an io_uring: %s", strerror(-ret));
	client = accept_client(argv[1]);
	serve();
	return 0;
}
