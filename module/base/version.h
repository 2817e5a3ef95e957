/* SPDX-License-Identifier: GPL-2.0 */
/* The version of the module, the tools and the packages. The build reads it from here. */
#ifndef NGPOLL_VERSION_H
#define NGPOLL_VERSION_H

#define NGPOLL_VERSION "0.2.0"

#endif
