/* SPDX-License-Identifier: GPL-2.0 */
/* Looking up a path from a kernel thread, which on newer kernels no longer shares init's root. */
#ifndef NGPOLL_COMPAT_FS_H
#define NGPOLL_COMPAT_FS_H

#include <linux/fs_struct.h>

#include "probes.h"

#ifndef HAVE_INIT_FS
#define scoped_with_init_fs()
#endif

#endif
