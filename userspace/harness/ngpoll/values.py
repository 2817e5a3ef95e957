# SPDX-License-Identifier: GPL-2.0
"""Sizes, times and names, in the ways that people type them and read them."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from fractions import Fraction

SIZE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix in ("", "b", "i", "ib")
}
TIME_UNITS = {"ms": 1, "": 1000, "s": 1000, "sec": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000}


def _whole(value: object, units: Mapping[str, int], kind: str) -> int:
    text = str(value).lower()
    match = re.fullmatch(r"\s*([0-9]{1,20}(?:\.[0-9]{1,9})?)\s*([a-z%]*)\s*", text)
    if match and match[2] in units:
        number = Fraction(match[1]) * units[match[2]]
        if number.denominator == 1:
            return int(number)
    raise ValueError(f"{value!r} is not {kind}")


def size(value: object) -> int:
    """As in fio and ngbench, every unit is a power of 1024."""
    return _whole(value, SIZE_UNITS, "a size such as 4096, 4k or 4KiB")


def milliseconds(value: object) -> int:
    return _whole(value, TIME_UNITS, "a time such as 90, 2m or 500ms")


def count(value: object) -> int:
    return _whole(value, {"": 1}, "a whole number")


def percent(value: object) -> int:
    return _whole(value, {"": 1, "%": 1}, "a percentage such as 70")


def switch(value: object) -> bool:
    text = str(value).strip().lower()
    if text not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"{value!r} is neither true nor false")
    return text in ("1", "true", "yes", "on")


def word(value: object) -> str:
    return re.sub(r"[\s_]+", "-", str(value).strip().lower())


def one_of(value: object, choices: list[str]) -> str:
    for choice in choices:
        if word(value) == word(choice):
            return choice
    close = get_close_matches(word(value), choices, 1)
    hint = f' (did you mean "{close[0]}"?)' if close else ""
    raise ValueError(f"{value!r} is not one of {', '.join(choices)}{hint}")


def size_text(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def duration_text(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Others' text must not move a terminal's cursor, or break a table's line."""
    return "".join(char if char.isprintable() else " " for char in text)
