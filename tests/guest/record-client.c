// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: record-client append FOLDER RUN, or record-client check FOLDER
 *
 * A client of the record-store example. "append" notes each acknowledgement in FOLDER/ledger until
 * it is killed, and prints a line after the first twenty. "check" fetches every record of the
 * ledger in a scattered order, and prints how many there are.
 */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "raw.h"

#define MOST_BYTES	4064
#define MOST_RECORDS	8192
#define WINDOW		8

/* By a record's number, the seed of its bytes, or 0. */
static uint32_t *ledger;

static size_t make_record(uint32_t seed, char record[MOST_BYTES])
{
	size_t i, bytes = 1 + seed * 2654435761U % MOST_BYTES;

	for (i = 0; i < bytes; i++)
		record[i] = (seed >> i % 4 * 8) + i / 4;
	return bytes;
}

static int connect_to(const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_DGRAM, 0);

	/* The kernel chooses our address. */
	must(!bind(fd, (struct sockaddr *)&address, sizeof(address.sun_family)));
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", name);
	while (connect(fd, (struct sockaddr *)&address, sizeof(address)))
		must(errno == ENOENT && !usleep(50000));
	return fd;
}

static void append(uint32_t first_seed)
{
	uint32_t sent = first_seed, answered = first_seed;
	int fd = connect_to("append");
	char record[MOST_BYTES];
	uint64_t number;

	for (;;) {
		while (sent - answered < WINDOW)
			must(send(fd, record, make_record(sent++, record), 0) > 0);
		must(recv(fd, &number, sizeof(number), 0) == sizeof(number));
		must(number < MOST_RECORDS && !ledger[number]);
		ledger[number] = answered++;
		if (answered == first_seed + 20)
			must(puts("appending") > 0 && !fflush(stdout));
	}
}

static void check_answer(int fd)
{
	struct {
		uint64_t number;
		char record[MOST_BYTES];
	} answer;
	char record[MOST_BYTES];
	size_t bytes = recv(fd, &answer, sizeof(answer), 0) - sizeof(answer.number);

	must(answer.number < MOST_RECORDS && bytes == make_record(ledger[answer.number], record));
	must(!memcmp(answer.record, record, bytes));
}

static void check(void)
{
	int fd = connect_to("fetch"), count = 0, i;
	uint64_t number = MOST_RECORDS, answer[2];

	must(send(fd, &number, sizeof(number), 0) > 0);
	must(recv(fd, answer, sizeof(answer), 0) == sizeof(number) && answer[0] == number);
	for (i = 0; i < MOST_RECORDS; i++) {
		number = i * 2731 % MOST_RECORDS;
		if (!ledger[number])
			continue;
		must(send(fd, &number, sizeof(number), 0) > 0);
		if (++count > WINDOW)
			check_answer(fd);
	}
	for (i = 0; i < MIN(count, WINDOW); i++)
		check_answer(fd);
	printf("%d\n", count);
}

int main(int argc, char **argv)
{
	int file;

	must(argc >= 3 && !chdir(argv[2]));
	file = open("ledger", O_RDWR | O_CREAT, 0600);
	must(file >= 0 && !ftruncate(file, MOST_RECORDS * sizeof(*ledger)));
	ledger = mmap(NULL, MOST_RECORDS * sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED,
		      file, 0);
	if (argc > 3)
		append(1 + (atoi(argv[3]) << 16));
	check();
	return 0;
}
