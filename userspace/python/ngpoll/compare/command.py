# SPDX-License-Identifier: GPL-2.0
"""The command line of ngpoll compare."""

import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Container, Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from .. import Refusal, journal, results, storage, values
from ..drives import complete_drive, find_drive
from ..options import explained
from ..programs import Programs
from ..report.anonymous import anonymous
from ..report.command import write_report
from ..results import DriveFacts, Result
from ..system import describe_system
from . import targets
from .contenders import CONTENDERS
from .design import Request, design
from .pace import Pace
from .plan_files import BUILT_IN, CASE_KEYS, PLAN_KEYS, PlanFile, read_plan
from .runner import Runner, step_text
from .schedule import BIND_SECONDS, remaining_steps
from .tuning import Tuner
from .versions import versions

QUICK = {"ramp_ms": 250, "runtime_ms": 1000, "repeats": 3}
SOME_FAILED, INTERRUPTED = 3, 130
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
FILE = click.Path(dir_okay=False, path_type=Path)
# A resumed run takes these from its file.
SETTLED_BY_RESUME = (
    "drives plan contender quick precondition ramp runtime repeats extra_time io_size output"
)
TIMES = ("ramp", "runtime", "extra_time")
# Importing the libraries and drawing the charts, on a usual machine.
REPORT_SECONDS = {False: 1, True: 4}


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
    extra_ms = options["extra_time"]
    request = Request(
        plans=_plans(options),
        contenders=[name for names in options["contender"] for name in names],
        with_spdk=bool(options["spdk"]),
        quick=options["quick"],
        destroy_data=options["destroy_data"],
        precondition=precondition,
        extra_ms=0 if extra_ms is None and options["repeats"] else extra_ms,
    )
    return lambda drives: design(request, drives)


def _typed(options: dict[str, Any], left_out: Container[str]) -> list[str]:
    """The words of this command's options and drives, in one spelling."""
    context, words = click.get_current_context(), []
    for parameter in context.command.params:
        name = parameter.name or ""
        if name in left_out or context.get_parameter_source(name) != ParameterSource.COMMANDLINE:
            continue
        value = options[name]
        if isinstance(value, bool):
            words += (parameter.opts if value else parameter.secondary_opts)[:1]
            continue
        for each in value if isinstance(value, tuple) else [value]:
            text = ",".join(each) if isinstance(each, list) else str(each)
            words += parameter.opts[:1] * (name != "drives") + [text + "ms" * (name in TIMES)]
    return [os.fsencode(word).decode(errors="replace") for word in words]


def resume_command(path: Path, result: Result, options: Iterable[str] = ()) -> str:
    consent = ["--destroy-data"] if result.writes else []
    return shlex.join(["ngpoll", "compare", "--resume", str(path), *consent, *options])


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


def _show_steps(result: Result, pace: Pace, with_page: bool, say: Callable[[str], None]) -> None:
    say("ALL DATA WILL BE LOST on:" if result.writes else "Only reading from:")
    for facts in result.drives:
        say(f"    {targets.drive_text(facts)}")
    for note in result.skipped:
        say(note)
    steps = [step for step in remaining_steps(result) if step.kind != "review"]
    for is_run, group in groupby(steps, lambda step: step.kind == "measure"):
        batch = list(group)
        for part in [batch] if is_run else [[step] for step in batch]:
            text = step_text(result, part[0])
            if is_run:
                names = sorted({result.points[step.point].contender for step in part})
                text = f"{values.plural(len(part), 'run')} of {', '.join(names)}"
            say(f"{values.duration_text(pace.of(part)):>9}  {text}")
    ending = BIND_SECONDS * len(result.drives) + REPORT_SECONDS[with_page]
    total = values.duration_text(pace.of(steps) + pace.estimate(0, ending))
    say(f"About {total} in all. Drivers and settings are put back at the end.")
    if result.extra_ms:
        extra = values.duration_text(result.extra_ms / 1000)
        say(f"Noisy points get more repeats, which measure for at most {extra} more.")


def _record_software(result: Result, programs: Programs) -> None:
    found = versions(programs, result.contenders)
    for name, now in found.items():
        if (then := result.software.get(name, now)) != now and "unknown" not in (then, now):
            raise Refusal(
                f"that run's {name} was {then!r}, and is now {now!r}. Give --fio and --spdk as "
                "you did then, or start a new run."
            )
    # Nobody knows what made the runs in a file of version 1.
    if result.software or not result.runs:
        result.software |= {
            name: now
            for name, now in found.items()
            if result.software.get(name, "unknown") == "unknown"
        }


def _stop_once(*_: object) -> None:
    """A second Ctrl-C must not cut the undoing short."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _page_beside(path: Path) -> Path:
    return path.with_name(f"{path.name.removesuffix('.json')}.html")


def _new_output(options: dict[str, Any]) -> Path:
    host, with_page = "" if options["anonymous"] else f"{os.uname().nodename}-", options["html"]
    path: Path = options["output"] or Path(f"ngpoll-{host}{time.strftime('%Y%m%d-%H%M%S')}.json")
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
            raise Refusal(
                f"--resume takes the {given[0].replace('_', ' ')} from its file. Leave that out."
            )
        path, earlier = options["resume"], results.load(options["resume"])
        make_result = _resumed_run(earlier, options["destroy_data"])
        found: list[targets.Target] = [(find_drive(d.address), d.nsid) for d in earlier.drives]
    elif options["drives"]:
        path, make_result = _new_output(options), _new_run(options)
        # Before an earlier run's leftovers are undone, which changes the nodes' names.
        found = targets.find_targets(options["drives"])
    else:
        raise click.UsageError('Name a drive. "ngpoll list" shows them.')
    programs = Programs(options["fio"], options["t_io_uring"], options["spdk"], options["module"])
    pace = Pace()

    if options["dry_run"]:
        result = make_result(targets.preview(found))
        _show_steps(result, pace, options["html"], lambda text: click.echo(values.printable(text)))
        return None

    with journal.changes(lambda: tell("Put back what an earlier run had left.")) as changes:
        result = make_result(targets.identify(found, changes))
        _record_software(result, programs)
        if not options["resume"]:
            # Others will paste it, and must be asked before it overwrites their drives.
            result.command = ["ngpoll", "compare", *_typed(options, ("output", "yes"))]
        _show_steps(result, pace, options["html"], tell)
        if result.writes:
            targets.confirm_destruction(result.drives, options["yes"])
        storage.save(path, result)
        again = _typed(options, [*SETTLED_BY_RESUME.split(), "resume", "destroy_data", "yes"])
        tell(f"Saving to {path}. If this stops, go on with: {resume_command(path, result, again)}")
        Runner(result, path, programs, Tuner(changes, result, programs), tell).run(pace)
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
@click.option(
    "--ramp", type=explained(PLAN_KEYS["ramp"]), metavar="TIME", help="Instead of the plan's."
)
@click.option("--runtime", type=explained(PLAN_KEYS["runtime"]), metavar="TIME", help="Likewise.")
@click.option("--repeats", type=explained(PLAN_KEYS["repeats"]), metavar="N", help="Likewise.")
@click.option("--io-size", type=explained(CASE_KEYS["io_size"]), metavar="SIZE", help="Likewise.")
@click.option(
    "--extra-time",
    type=explained(PLAN_KEYS["ramp"]),
    metavar="TIME",
    help="The most that more repeats of noisy points may measure for. The default is half of the "
    "planned runs' time, and 0 with --repeats.",
)
@click.option("--output", "-o", type=FILE, help="The result file, which must be new.")
@click.option("--resume", type=FILE, help="Run what this result file still lacks.")
@click.option("--html/--no-html", default=True, help="Write a page beside the result file.")
@click.option(
    "--anonymous", is_flag=True, help="Leave the host's name and serial numbers out of the report."
)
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
        page = _page_beside(path) if options["html"] else None
        write_report(anonymous([result]) if options["anonymous"] else [result], True, page)
        if not any(run.figures for run in result.runs):
            raise Refusal("nothing could be measured. The causes are above.")
        sys.exit(SOME_FAILED if any(run.outcome == "failed" for run in result.runs) else 0)
