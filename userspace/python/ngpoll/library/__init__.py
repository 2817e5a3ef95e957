# SPDX-License-Identifier: GPL-2.0
"""Bindings for libngpoll. Its header, libngpoll.h, is the reference for what each call does."""

from . import commands
from .commands import Command
from .ffi import Error, StatusError, status_text
from .namespace import Capability, Engine, Info, Namespace
from .pool import Pool
from .queue import Completion, Queue

__all__ = [
    "Capability",
    "Command",
    "Completion",
    "Engine",
    "Error",
    "Info",
    "Namespace",
    "Pool",
    "Queue",
    "StatusError",
    "commands",
    "status_text",
]
