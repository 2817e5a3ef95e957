# SPDX-License-Identifier: GPL-2.0
"""ngpoll top: what each drive and queue is doing."""
