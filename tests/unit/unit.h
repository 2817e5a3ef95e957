/* SPDX-License-Identifier: GPL-2.0 */
/* Tests of the driver's logic against a stand-in device. They are linked into the test build. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <linux/prandom.h>

#include "ctrl/ctrl.h"

#define UNIT_MAX_TRANSFER	SZ_128K

/* A controller whose registers are plain memory, with one namespace and one open file. */
struct unit {
	struct ngpoll_ctrl *ctrl;
	struct ngpoll_ns ns;
	struct ngpoll_file file;
	const struct cred *admin, *user;
	struct rnd_state dice;
	unsigned int checks, failures;
};

bool unit_expect(struct unit *t, long long got, long long wanted, const char *what,
		 const char *label, const char *file, int line);

/* Returns whether @got is @wanted. @label names the row of a table. */
#define expect_in(t, label, got, wanted) \
	unit_expect(t, got, wanted, #got, label, kbasename(__FILE__), __LINE__)
#define expect(t, got, wanted)	expect_in(t, __func__, got, wanted)

/* The same sequence in every run. */
static inline u32 unit_below(struct unit *t, u32 limit)
{
	return prandom_u32_state(&t->dice) % limit;
}

void unit_become(struct unit *t, bool admin);

void unit_backlog(struct unit *t);
void unit_budget(struct unit *t);
void unit_cache(struct unit *t);
void unit_dma(struct unit *t);
void unit_lengths(struct unit *t);
void unit_plans(struct unit *t);
void unit_policy(struct unit *t);
void unit_queue(struct unit *t);
void unit_state(struct unit *t);

#endif
