/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The order in which a queue's waiting commands get free slots. Each open file and each disk has
 * its own FIFO, called a line. Users are served round-robin, the block layer counting as one user,
 * and a user's lines share that user's turns. The queue's lock covers all of this.
 */
#ifndef NGPOLL_BACKLOG_H
#define NGPOLL_BACKLOG_H

#include <linux/llist.h>
#include <linux/rbtree.h>
#include <linux/uidgid.h>

#include "cmd/budget.h"
#include "cmd/cmd.h"

#define NGPOLL_JOINED_BITS	30

/* A command on a backlog. It fills its slab object; see ENTRY_BYTES. */
struct ngpoll_waiting {
	union {
		struct list_head node;
		struct llist_node returned;
		struct ngpoll_waiting *next;	/* see ngpoll_queue_submit_chain() */
	};
	struct ngpoll_line *line;	/* NULL unless the command is in a line */
	ngpoll_abandoned_fn abandoned;	/* NULL if it must be sent whatever happens */
	struct ngpoll_cmd cmd;
	struct ngpoll_charge charge;
	u32 joined:NGPOLL_JOINED_BITS;	/* the low bits of jiffies */
	u32 embedded:1;			/* part of the submitter's record; gone once it ends */

	/* While @redirected, @cmd points to @proxy; @orig_req and @orig_end save the originals. */
	u32 redirected:1;
	struct ngpoll_request proxy;
	struct ngpoll_request *orig_req;
	ngpoll_end_fn orig_end;
};

/* A FIFO of waiting commands. A line is on a backlog only while it has commands. */
struct ngpoll_line {
	struct list_head commands;
	struct list_head node;		/* in the backlog's @lines */
	struct list_head turn;		/* in the backlog's @turns or @parked, or else empty */
	struct list_head siblings;	/* the user's other lines that are not parked */
	kuid_t user;			/* invalid for the kernel's own lines */

	/* A file's line is allocated, and is freed with its last command. */
	const struct ngpoll_file *file;
	struct rb_node by_file;
};

struct ngpoll_backlog {
	struct list_head turns;		/* for each user, the line that goes next */
	struct list_head parked;	/* lines whose namespace is paused */
	struct list_head lines;
	struct rb_root by_file;
	unsigned int nr_lines;
	unsigned long nr_commands;	/* in the lines */
	struct list_head own;		/* the driver's own commands, which go before all others */
};

void ngpoll_backlog_init(struct ngpoll_backlog *backlog);
void ngpoll_line_init(struct ngpoll_line *line, const struct ngpoll_file *file, kuid_t user);
void ngpoll_backlog_open_line(struct ngpoll_backlog *backlog, struct ngpoll_line *line);
void ngpoll_backlog_close_line(struct ngpoll_backlog *backlog, struct ngpoll_line *line);
struct ngpoll_line *ngpoll_backlog_line_of(const struct ngpoll_backlog *backlog,
					   const struct ngpoll_file *file);
void ngpoll_backlog_park(struct ngpoll_backlog *backlog, struct ngpoll_line *line);
void ngpoll_backlog_unpark_all(struct ngpoll_backlog *backlog);

static inline struct ngpoll_waiting *ngpoll_line_first(const struct ngpoll_line *line)
{
	return list_first_entry(&line->commands, struct ngpoll_waiting, node);
}

static inline void ngpoll_backlog_add(struct ngpoll_backlog *backlog, struct ngpoll_line *line,
				      struct ngpoll_waiting *entry)
{
	if (list_empty(&line->commands))
		ngpoll_backlog_open_line(backlog, line);
	list_add_tail(&entry->node, &line->commands);
	entry->line = line;
	backlog->nr_commands++;
}

static inline void ngpoll_backlog_remove(struct ngpoll_backlog *backlog,
					 struct ngpoll_waiting *entry)
{
	struct ngpoll_line *line = entry->line;

	list_del(&entry->node);
	entry->line = NULL;
	backlog->nr_commands--;
	if (list_empty(&line->commands))
		ngpoll_backlog_close_line(backlog, line);
}

/* The command whose turn it is, or NULL. Lines of paused namespaces are parked on the way. */
static inline struct ngpoll_waiting *ngpoll_backlog_next(struct ngpoll_backlog *backlog)
{
	struct ngpoll_line *line;

	while ((line = list_first_entry_or_null(&backlog->turns, struct ngpoll_line, turn))) {
		struct ngpoll_waiting *entry = ngpoll_line_first(line);

		if (likely(!entry->cmd.ns || !ngpoll_ns_is_paused(entry->cmd.ns)))
			return entry;
		ngpoll_backlog_park(backlog, line);
	}
	return NULL;
}

/* Remove the @entry that ngpoll_backlog_next() returned, and give the next line its turn. */
static inline void ngpoll_backlog_take(struct ngpoll_backlog *backlog, struct ngpoll_waiting *entry)
{
	struct ngpoll_line *line = entry->line;

	if (!list_is_singular(&backlog->turns) || !list_empty(&line->siblings)) {
		list_del_init(&line->turn);
		list_add_tail(&list_next_entry(line, siblings)->turn, &backlog->turns);
	}
	ngpoll_backlog_remove(backlog, entry);
}

#endif
