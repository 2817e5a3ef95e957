# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
eval "$(_NGPOLL_COMPLETE=bash_source ngpoll)"
