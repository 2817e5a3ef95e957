/* SPDX-License-Identifier: GPL-2.0 */
/* The protection information that the host makes and checks, with pi_act=0. */
#ifndef NGPOLL_FIO_PROTECTION_H
#define NGPOLL_FIO_PROTECTION_H

#include "target.h"

/* @cmd moves blocks of @t. All three fields are filled in, whichever are to be checked. */
void protection_fill(const struct options *o, const struct target *t, const struct ngpoll_cmd *cmd);
/* Returns 0, or -EILSEQ with @error. */
int protection_check(const struct options *o, const struct target *t, const struct ngpoll_cmd *cmd,
		     struct ngpoll_error *error);

#endif
