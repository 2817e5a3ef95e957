# SPDX-License-Identifier: GPL-2.0
"""The command line of ngpoll compare."""

import os
import shlex
import signal
import sys
import time
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from .. import Refusal, journal, results, storage, values
from ..drives import complete_drive, find_drive
from ..options import explained
from ..programs import Programs
from ..report.command import write_report
from ..results import DriveFacts, Result
from ..system import describe_system
from . import targets
from .contenders import CONTENDERS
from .design import Request, design
from .plan_files import BUILT_IN, CASE_KEYS, PLAN_KEYS, PlanFile, read_plan
from .runner import Runner, step_text
from .schedule import remaining_steps
from .tuning import Tuner

QUICK = {"ramp_ms": 250, "runtime_ms": 1000, "repeats": 2}
SOME_FAILED, INTERRUPTED = 3, 130
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
FILE = click.Path(dir_okay=False, path_type=Path)
# A resumed run takes these from its file.
SETTLED_BY_RESUME = "drives plan contender quick precondition ramp runtime repeats io_size output"


def tell(text: str) -> None:
    click.echo(values.printable(text), err=True)


def _contender_names(text: str) -> list[str]:
    return [values.one_of(name, list(CONTENDERS)) for name in text.split(",")]


def _plans(options: dict[str, Any]) -> list[PlanFile]:
    typed = [
        name
        for text in options["plan"] or ["peak"]
        for name in ([text] if os.path.exists(text) else text.split(","))
    ]
    names = [
        each for name in typed for each in (BUILT_IN if values.word(name) == "all" else [name])
    ]
    sources: dict[str, PlanFile] = {}
    for source in map(read_plan, names):
        if sources.setdefault(source.plan.name, source) != source:
            raise Refusal(f"two plans are named {source.plan.name!r}. Rename one's file.")

    given = {"ramp_ms": options["ramp"], "runtime_ms": options["runtime"]}
    given["repeats"] = options["repeats"]
    times = (QUICK if options["quick"] else {}) | {k: v for k, v in given.items() if v is not None}
    for source in sources.values():
        for name, value in times.items():
            setattr(source.plan, name, value)
        for case in source.cases if options["io_size"] else ():
            case["io_size"] = options["io_size"]
    return list(sources.values())


def _new_run(options: dict[str, Any]) -> Callable[[list[DriveFacts]], Result]:
    precondition = options["precondition"]
    if precondition and not options["destroy_data"]:
        raise Refusal("--precondition overwrites the drives. Add --destroy-data if you want that.")
    if precondition is None:
        precondition = options["destroy_data"] and not options["quick"]
    request = Request(
        plans=_plans(options),
        contenders=[name for names in options["contender"] for name in names],
        with_spdk=bool(options["spdk"]),
        quick=options["quick"],
        destroy_data=options["destroy_data"],
        precondition=precondition,
    )
    return lambda drives: design(request, drives)


def resume_command(path: Path, result: Result) -> str:
    consent = ["--destroy-data"] if result.writes else []
    return shlex.join(["ngpoll", "compare", "--resume", str(path), *consent])


def _resumed_run(result: Result, destroy_data: bool) -> Callable[[list[DriveFacts]], Result]:
    if result.writes and not destroy_data:
        raise Refusal("that run overwrites its drives. Add --destroy-data again.")
    then = result.system | {"host": result.host}
    for name, value in (describe_system() | {"host": os.uname().nodename}).items():
        # A run sets the governor itself.
        if name != "governor" and then.get(name, value) != value:
            raise Refusal(
                f"that run's {name} was {then[name]!r}, and this system's is {value!r}. Their "
                "figures could not be compared, so start a new run."
            )
    if (
        not all(CONTENDERS.get(each.name) == each for each in result.contenders)
        or not result.points
    ):
        raise Refusal("that run has contenders that this ngpoll lacks. Start a new run.")
    result.runs = [run for run in result.runs if run.figures]

    def check(drives: list[DriveFacts]) -> Result:
        if all(facts.capacity for facts in drives):
            targets.check_same(result.drives, drives)
        return result

    return check


def _show_steps(result: Result, say: Callable[[str], None]) -> None:
    say("ALL DATA WILL BE LOST on:" if result.writes else "Only reading from:")
    for facts in result.drives:
        say(f"    {targets.drive_text(facts)}")
    for note in result.skipped:
        say(note)
    steps = remaining_steps(result)
    for is_run, group in groupby(steps, lambda step: step.kind == "measure"):
        batch = list(group)
        for part in [batch] if is_run else [[step] for step in batch]:
            text = step_text(result, part[0])
            if is_run:
                names = sorted({result.points[step.point].contender for step in part})
                text = f"{values.plural(len(part), 'run')} of {', '.join(names)}"
            say(f"{values.duration_text(sum(step.seconds for step in part)):>9}  {text}")
    total = values.duration_text(sum(step.seconds for step in steps))
    say(f"About {total} in all. Drivers and settings are put back at the end.")


def _stop_once(*_: object) -> None:
    """A second Ctrl-C must not cut the undoing short."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _page_beside(path: Path) -> Path:
    return path.with_name(f"{path.name.removesuffix('.json')}.html")


def _new_output(path: Path | None, with_page: bool) -> Path:
    path = path or Path(f"ngpoll-{os.uname().nodename}-{time.strftime('%Y%m%d-%H%M%S')}.json")
    if os.path.lexists(path):
        raise Refusal(f"{path} exists. Name another --output, or go on with it by --resume.")
    if with_page and os.path.lexists(_page_beside(path)):
        raise Refusal(f"{_page_beside(path)} exists. Name another --output, or add --no-html.")
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise Refusal(f"cannot write to the directory {path.parent}. Name another --output.")
    return path


def _run(options: dict[str, Any]) -> tuple[Result, Path] | None:
    if options["resume"]:
        source = click.get_current_context().get_parameter_source
        given = [
            name
            for name in SETTLED_BY_RESUME.split()
            if options[name] != () and source(name) == ParameterSource.COMMANDLINE
        ]
        if given:
            raise Refusal(f"--resume takes the {given[0]} from its file. Leave that out.")
        path, earlier = options["resume"], results.load(options["resume"])
        make_result = _resumed_run(earlier, options["destroy_data"])
        found: list[targets.Target] = [(find_drive(d.address), d.nsid) for d in earlier.drives]
    elif options["drives"]:
        path, make_result = _new_output(options["output"], options["html"]), _new_run(options)
        # Before an earlier run's leftovers are undone, which changes the nodes' names.
        found = targets.find_targets(options["drives"])
    else:
        raise click.UsageError('Name a drive. "ngpoll list" shows them.')
    programs = Programs(options["fio"], options["t_io_uring"], options["spdk"], options["module"])

    if options["dry_run"]:
        result = make_result(targets.preview(found))
        _show_steps(result, lambda text: click.echo(values.printable(text)))
        return None

    with journal.changes(lambda: tell("Put back what an earlier run had left.")) as changes:
        result = make_result(targets.identify(found, changes))
        _show_steps(result, tell)
        if result.writes:
            targets.confirm_destruction(result.drives, options["yes"])
        storage.save(path, result)
        tell(f"Saving to {path}. If this stops, go on with: {resume_command(path, result)}")
        Runner(result, path, programs, Tuner(changes, result, programs), tell).run()
    return result, path


@click.command()
@click.argument("drives", metavar="DRIVE...", nargs=-1, shell_complete=complete_drive)
@click.option(
    "--plan",
    multiple=True,
    metavar="NAME|FILE",
    help=f"One of {', '.join(BUILT_IN)}, or all, or a TOML file. The default is peak.",
)
@click.option(
    "--contender",
    multiple=True,
    type=explained(_contender_names),
    metavar="NAME",
    help=f"Instead of the plan's: {', '.join(CONTENDERS)}.",
)
@click.option("--quick", is_flag=True, help="Short runs, fewer points and no preconditioning.")
@click.option("--dry-run", is_flag=True, help="Show the steps and their time, and change nothing.")
@click.option("--destroy-data", is_flag=True, help="Allow writes and preconditioning.")
@click.option("--yes", is_flag=True, help="Do not ask again at a terminal.")
@click.option("--precondition/--no-precondition", default=None, help="Override the default.")
@click.option("--ramp", type=explained(PLAN_KEYS["ramp"]), metavar="TIME", help="Instead of the plan's.")
@click.option("--runtime", type=explained(PLAN_KEYS["runtime"]), metavar="TIME", help="Likewise.")
@click.option("--repeats", type=explained(PLAN_KEYS["repeats"]), metavar="N", help="Likewise.")
@click.option("--io-size", type=explained(CASE_KEYS["io_size"]), metavar="SIZE", help="Likewise.")
@click.option("--output", "-o", type=FILE, help="The result file, which must be new.")
@click.option("--resume", type=FILE, help="Run what this result file still lacks.")
@click.option("--html/--no-html", default=True, help="Write a page beside the result file.")
@click.option(
    "--spdk",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A built SPDK tree, whose tools then take part.",
)
@click.option("--fio", default="fio", metavar="PATH", help="The program.")
@click.option("--t-io-uring", default="io_uring", metavar="PATH", help="fio's t/io_uring.")
@click.option(
    "--module",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="ngpoll.ko, if it is neither loaded nor installed.",
)
def compare(**options: Any) -> None:
    """Measure every contender on the same drives, and report.

    It only reads, unless --destroy-data is given, and puts drivers and settings back afterwards.
    The exit status is 1 if nothing was measured, and 3 if a run that had started failed.
    """
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop_once)
    try:
        done = _run(options)
    except (KeyboardInterrupt, click.Abort):
        if journal.PATH.exists():
            tell("Interrupted, and not everything was put back. Run: ngpoll restore")
        else:
            tell("Interrupted. Drivers and settings are as they were.")
        sys.exit(INTERRUPTED)
    if done:
        result, path = done
        write_report([result], terminal=True, html=_page_beside(path) if options["html"] else None)
        if not any(run.figures for run in result.runs):
            raise Refusal("nothing could be measured. The causes are above.")
        sys.exit(SOME_FAILED if any(run.outcome == "failed" for run in result.runs) else 0)
