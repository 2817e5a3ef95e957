# SPDX-License-Identifier: GPL-2.0
"""Reading a plan, ours or a user's, and spreading it into workloads for this machine."""

import math
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, get_args

from .. import Refusal, storage, values
from ..results import Axis, Chart, Latency, Pattern, Plan, Workload
from ..values import Kind
from .contenders import CONTENDERS

BUILT_IN = ("peak", "modes", "per-core", "cores", "latency", "depth", "load", "overhead")
MAX_WORKLOADS = 10_000
MAX_MS = 24 * 3600 * 1000
QUICK_SWEEP = 3
Reader = Callable[[Any], Any]


def within(kind: Kind, least: int, most: int, *words: str) -> Reader:
    def checked(value: object) -> int | str:
        if values.word(value) in words:
            return values.word(value)
        try:
            return values.parse(kind, value, least, most)
        except ValueError as error:
            raise ValueError(" or ".join([str(error), *(f'"{word}"' for word in words)])) from None

    return checked


def _extent(least: int) -> Reader:
    """Bytes, or a text like "50%" for a share of the smallest drive."""

    def read(value: object) -> int | str:
        if "%" in str(value):
            return f"{values.parse(Kind.PERCENT, value, least, 100)}%"
        return values.parse(Kind.SIZE, value, least, 2**62)

    return read


def _choice(*choices: str) -> Reader:
    return lambda value: values.one_of(value, list(choices))


def _listed(read: Reader) -> Reader:
    def each(value: object) -> list[Any]:
        if value == []:
            raise ValueError("the list is empty")
        return list(dict.fromkeys(map(read, value if isinstance(value, list) else [value])))

    return each


def _latency(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return values.one_of(value, list(get_args(Latency)))


def _text(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= 200:
        raise ValueError(f"{value!r} is not a text of 1 to 200 characters")
    return value.strip()


def _tables(value: object) -> list[dict[str, Any]]:
    tables: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(table, dict) for table in tables):
        raise ValueError("write each as a [[case]] table")
    return tables


WORKLOAD_KEYS: dict[str, Reader] = {
    "rw": _choice(*get_args(Pattern)),
    "read_percent": within(Kind.PERCENT, 0, 100),
    "io_size": within(Kind.SIZE, 512, 8 << 20, "block"),
    "depth": within(Kind.COUNT, 1, 4096),
    "batch": within(Kind.COUNT, 1, 4096),
    "drives": within(Kind.COUNT, 1, 1024, "all", "each"),
    "cores": within(Kind.COUNT, 1, 4096, "all", "each"),
    "threads": within(Kind.COUNT, 1, 4096, "per-core", "per-drive"),
    "smt": values.switch,
    "polled": values.switch,
    "sqpoll": values.switch,
    "vectored": values.switch,
    "latency": _latency,
    "offset": _extent(0),
    "size": _extent(1),
}
CASE_KEYS = {key: _listed(read) for key, read in WORKLOAD_KEYS.items()} | {
    "label": _text,
    "contenders": _listed(_choice(*CONTENDERS)),
}
PLAN_KEYS = CASE_KEYS | {
    "title": _text,
    "x": _choice(*get_args(Axis)),
    "best_of": _choice(*get_args(Axis)),
    "charts": _listed(_choice(*get_args(Chart))),
    "ramp": within(Kind.TIME, 0, MAX_MS),
    "runtime": within(Kind.TIME, 1, MAX_MS),
    "repeats": within(Kind.COUNT, 1, 100),
    "case": _tables,
}


@dataclass
class PlanFile:
    plan: Plan
    cases: list[dict[str, Any]]
    own_text: str = field(default="", compare=False)
    """The file's content, unless the plan is built in."""


@dataclass(frozen=True)
class Rig:
    """What a plan's "all", "each", "block" and percentages mean here."""

    drives: int
    cores: int
    block_size: int
    capacity: int = 0
    """The smallest drive's. 0 if it is not known yet."""


def _read_table(table: dict[str, Any], keys: dict[str, Reader], where: str) -> dict[str, Any]:
    read = {}
    for typed, value in table.items():
        try:
            key = values.one_of(typed, list(keys))
            if key in read:
                raise ValueError("it is set twice")
            read[key] = keys[key](value)
        except ValueError as error:
            raise Refusal(f"{where}: {typed!r}: {error}. Correct the plan.") from None
    return read


def _locate(name: str) -> Path:
    if values.word(name) in BUILT_IN:
        return Path(__file__).with_name("plans") / f"{values.word(name)}.toml"
    if not Path(name).exists():
        raise Refusal(f"{name!r} is neither a file nor one of the plans: {', '.join(BUILT_IN)}.")
    return Path(name)


def read_plan(name: str) -> PlanFile:
    path = _locate(name)
    text = storage.read_text(path)
    try:
        top = _read_table(tomllib.loads(text), PLAN_KEYS, str(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Refusal(f"{path} is not TOML: {error}. Correct the plan.") from None
    if not top:
        raise Refusal(f'{path} sets nothing. Write a plan into it, such as: rw = "randread"')
    shared = {key: top[key] for key in top if key in CASE_KEYS}
    cases = [
        shared | _read_table(table, CASE_KEYS, f"{path}, case {number}")
        for number, table in enumerate(top.get("case") or [{}], 1)
    ]
    for case in cases:
        if "read_percent" in case and not any(rw.endswith("rw") for rw in case.get("rw", [])):
            raise Refusal(f'{path}: read_percent needs a mix. Set rw to "randrw" or "rw".')
    plan = Plan(
        name=path.stem,
        title=top.get("title", path.stem),
        x=top.get("x"),
        best_of=top.get("best_of"),
        charts=top.get("charts", ["iops", "cpu"]),
        ramp_ms=top.get("ramp", 60_000),
        runtime_ms=top.get("runtime", 300_000),
        repeats=top.get("repeats", 3),
    )
    if plan.x and plan.x == plan.best_of:
        raise Refusal(f"{path}: x and best_of are both {plan.x}. Change one.")
    return PlanFile(plan, cases, "" if values.word(name) in BUILT_IN else text)


def _sweep(key: str, typed: list[Any], rig: Rig) -> list[Any]:
    most = rig.drives if key == "drives" else min(rig.cores, rig.drives)
    meanings = {"all": [most], "each": list(range(1, most + 1)), "block": [rig.block_size]}
    return list(dict.fromkeys(each for value in typed for each in meanings.get(value, [value])))


def _thinned(sweep: list[Any]) -> list[Any]:
    return [sweep[0], sweep[len(sweep) // 2], sweep[-1]] if len(sweep) > QUICK_SWEEP else sweep


def _workload(chosen: dict[str, Any], rig: Rig) -> Workload:
    pattern = chosen.get("rw", "randread")
    mix = chosen.get("read_percent", 50)
    if pattern.endswith("rw") and mix in (0, 100):
        pattern = pattern.removesuffix("rw") + ("read" if mix else "write")
    threads = chosen.get("threads", "per-core")
    meanings = {"per-core": chosen.get("cores", 1), "per-drive": chosen["drives"]}
    settled = {
        "rw": pattern,
        "read_percent": mix if pattern.endswith("rw") else 100 * pattern.endswith("read"),
        "threads": meanings.get(threads, threads),
        "batch": min(chosen.get("batch", 32), chosen.get("depth", 128)),
    }
    io_size = chosen.get("io_size", 4096)
    for key, least in (("offset", 0), ("size", 1)):
        if isinstance(share := chosen.get(key), str):
            settled[key] = max(rig.capacity // io_size * int(share[:-1]) // 100, least) * io_size
    return Workload(**chosen | settled)


def spread(source: PlanFile, rig: Rig, quick: bool) -> Iterator[tuple[str, list[str], Workload]]:
    """Yield each workload, with its case's label and the contenders that the case names."""
    plan, total = source.plan, 0
    labels = Counter(case.get("label") for case in source.cases)
    for number, case in enumerate(source.cases, 1):
        typed = {"drives": ["all"]} | {key: case[key] for key in case if key in WORKLOAD_KEYS}
        sweeps = {key: _sweep(key, listed, rig) for key, listed in typed.items()}
        total += math.prod(map(len, sweeps.values()))
        if total > MAX_WORKLOADS:
            raise Refusal(f"{plan.name} has over {MAX_WORKLOADS} workloads. Shorten its lists.")
        # What varies, and is neither the chart's axis nor searched, tells the cases apart.
        named = [k for k in sweeps if len(sweeps[k]) > 1 and k not in (plan.x, plan.best_of)]
        title = case.get("label", f"Case {number}" if len(source.cases) > 1 else "")
        if "label" in case and labels[title] > 1:
            title = f"{title} (case {number})"
        for combination in product(*map(_thinned if quick else list, sweeps.values())):
            chosen = dict(zip(sweeps, combination, strict=True))
            parts = [title, *(f"{key} {str(chosen[key]).lower()}" for key in named)]
            label = ", ".join(filter(None, parts))
            yield label, case.get("contenders", []), _workload(chosen, rig)
