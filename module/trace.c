// SPDX-License-Identifier: GPL-2.0
/* Commands are traced from the rings, after the fact, so only a batch pays for the tracepoints. */
#include "queue.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

/* The last @count entries that were posted. The caller holds the queue's lock. */
void ngpoll_trace_posted(const struct ngpoll_queue *q, unsigned int count)
{
	for (; count; count--)
		trace_ngpoll_submit(q, &q->sq[(q->sq_tail + q->depth - count) % q->depth]);
}

/* The last @count that were reaped, before the device may reuse them. */
void ngpoll_trace_reaped(const struct ngpoll_queue *q, unsigned int count)
{
	for (; count; count--)
		trace_ngpoll_complete(q, &q->cq[(q->cq_head + q->depth - count) % q->depth]);
}
