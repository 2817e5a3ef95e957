# SPDX-License-Identifier: GPL-2.0
"""ngpoll report, on results with made-up figures."""

import csv
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from statistics import fmean

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from ngpoll.compare.plan_files import BUILT_IN
from ngpoll.results import Preconditioning, Run
from samples import drives, measured, ngpoll, save

THREE = ["intree-uring-cmd", "ngpoll-batch", "vfio"]
HOSTILE = ["<script>document.title='run'</script>", "=1+1", "[a](b) | *c* $\\d$ \x1b[2J"]


@pytest.fixture
def file(tmp_path):
    return save(measured(contenders=THREE), tmp_path / "result.json")


def rows(result, tmp_path):
    output = ngpoll("report", save(result, tmp_path / "rows.json"), "--csv", "-").stdout
    return list(csv.DictReader(output.splitlines()))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def in_chromium(page, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --no-sandbox --disable-sync"
    flags += " --disable-background-networking --disable-component-update --dump-dom"
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile", page.as_uri()]
    return Page(subprocess.run(command, capture_output=True, text=True, timeout=120).stdout)


def test_the_table_has_the_conclusion_the_mean_the_spread_and_the_repeats(file):
    output = ngpoll("report", file).stdout
    conclusion = (
        "ngpoll, batch ring: 2,000,000 IOPS. That is 2.00 times that of In-tree, io_uring_cmd "
        "(1.83 to 2.18). That is 0.50 times that of VFIO poller (0.46 to 0.55)."
    )
    assert conclusion in output
    assert re.search(r"batch ring +2,000,000 +±1.0% +3 +977 +1,000", output)


def test_the_page_of_all_plans_needs_nothing_else_and_starts_with_the_conclusions(tmp_path):
    result = measured(BUILT_IN, THREE, drives(emulated=True))
    page = tmp_path / "report.html"
    assert ngpoll("report", save(result, tmp_path / "r.json"), "--html", page).exit_code == 0
    shown = in_chromium(page, tmp_path)
    images = [attributes for tag, attributes in shown.tags if tag == "img"]
    assert all(image["src"].startswith("data:image/svg+xml") for image in images)
    assert all("(emulated)" in image["alt"] for image in images)
    for title in ("IOPS", "CPU time", "Latency against IOPS", "The parts", "Histogram of"):
        assert any(image["alt"].startswith(title) for image in images)
    assert all(attributes.get("href", "#")[0] == "#" for _, attributes in shown.tags)
    assert shown.text.index("times that of") < shown.text.index("Whiskers")
    assert all(plan.title in shown.text for plan in result.plans)


@pytest.mark.parametrize("text", HOSTILE)
def test_a_drives_and_a_plans_text_stays_text(tmp_path, text):
    result = measured(contenders=THREE, facts=drives(model=text))
    result.host = result.plans[0].title = text
    result.runs.append(Run(point=0, repeat=3, outcome="failed", cause=text))
    path, page = save(result, tmp_path / "r.json"), tmp_path / "r.html"
    plain = text.partition("\x1b")[0]

    ngpoll("report", path, "--html", page)
    markdown = ngpoll("report", path, "--markdown", "-").stdout
    rendered = MarkdownIt("commonmark").enable("table").render(markdown)
    for shown in (in_chromium(page, tmp_path), Page(rendered)):
        assert shown.text.count(plain) >= 5
        assert not any(tag in ("script", "em") or a.get("href") == "b" for tag, a in shown.tags)
    terminal = ngpoll("report", path).stdout
    assert plain in terminal
    assert "\x1b" not in terminal + markdown
    for row in rows(result, tmp_path):
        assert row["models"].startswith("'" * text.startswith("=") + plain)


@pytest.mark.parametrize(
    ("facts", "flag"),
    [
        ({}, ""),
        ({"emulated": True}, "emulated"),
        ({"written_share": 0.1}, "empty"),
        ({"link_bytes_per_second": 1.2e9}, "link"),
        ({"link_bytes_per_second": 1.2e9, "emulated": True}, "emulated"),
    ],
)
def test_a_drives_state_raises_its_flag(tmp_path, facts, flag):
    result = measured(contenders=["vfio"], facts=drives(**facts))
    result.system["virtual"] = "no"
    assert [row["flags"] for row in rows(result, tmp_path)] == [flag]


def test_a_tie_a_busy_machine_noise_and_an_unsteady_drive_raise_theirs(tmp_path):
    result = measured(["latency", "peak"], THREE)
    result.system["virtual"] = "no"
    result.runs[0].background_cpus = 0.5
    result.runs[3].figures.iops *= 2
    for run in result.runs[-3:]:
        run.figures.iops /= 2
    flags = [row["flags"] for row in rows(result, tmp_path)]
    assert flags == ["busy", "noisy", "", *["unsteady"] * 3, "", "drive", "drive"]
    result.preconditioning.append(Preconditioning("steady", [1], True))
    assert not any("unsteady" in row["flags"] for row in rows(result, tmp_path))


def test_best_of_shows_the_best_depth_and_each_columns_peak_is_marked(tmp_path):
    result = measured(["per-core"], ["vfio"])
    for run in result.runs:
        workload = result.points[run.point].workload
        run.figures.iops = 1000 * workload.drives + 500 * (workload.depth == 192)
    output = ngpoll("report", save(result, tmp_path / "r.json")).stdout
    assert re.search(r"1 +1,500 *\n *2 +★ 2,500", output)


def test_results_of_many_hosts_merge_and_a_copy_counts_once(file, tmp_path):
    other = measured(contenders=THREE, factor=3)
    other.host = "other"
    output = ngpoll("report", file, save(other, tmp_path / "other.json"), file, "--csv", "-").stdout
    merged = list(csv.DictReader(output.splitlines()))
    assert [float(row["iops"]) for row in merged] == [1e6, 2e6, 4e6, 3e6, 6e6, 12e6]
    overview = ngpoll("report", file, tmp_path / "other.json").stdout.partition("==")[0]
    assert "2,000,000 IOPS" in overview
    assert "6,000,000 IOPS" in overview


@pytest.mark.parametrize(
    ("factor", "options", "status"),
    [
        (1, [], 0),
        (0.96, [], 0),
        (0.9, [], 3),
        (1.5, [], 0),
        (0.9, ["--tolerance", "15"], 0),
        (0.99, ["--tolerance", "0%"], 0),
        (0.96, ["--tolerance", "2.5%"], 3),
    ],
)
def test_a_baseline_fails_only_a_real_loss(file, tmp_path, factor, options, status):
    new = save(measured(contenders=THREE, factor=factor), tmp_path / "new.json")
    result = ngpoll("report", "--baseline", file, new, *options)
    assert result.exit_code == status
    assert f"{3 * bool(status)} of 3 figures are worse" in result.stdout


def test_a_point_that_no_longer_runs_is_worse_and_nothing_in_common_is_refused(file, tmp_path):
    broken = measured(contenders=THREE)
    del broken.runs[-3:]
    result = ngpoll("report", "--baseline", file, save(broken, tmp_path / "new.json"))
    assert (result.exit_code, result.stdout.count("not measured")) == (3, 1)
    result = ngpoll("report", "--baseline", file, save(measured(["depth"]), tmp_path / "d.json"))
    assert result.exit_code == 1
    assert "no point in common" in result.output


def test_a_result_saved_another_way_gives_the_same_report(file):
    expected = ngpoll("report", file).stdout
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert ngpoll("report", file).stdout == expected


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text[: len(text) // 2], "is cut off"),
        (lambda text: "", "is empty"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "from a newer ngpoll"),
        (lambda text: text.replace('"runs"', '"Runs"'), "`Runs`"),
        (
            lambda text: text.replace('"cpus"', '"CPUs"'),
            "has a key that ngpoll does not write: `CPUs`",
        ),
        (lambda text: text.replace('"point": 2', '"point": 9'), "refers to something"),
        (lambda text: text.replace('"depth": 128', '"depth": -1'), "workload.depth"),
        (lambda text: json.dumps({"jobs": []}), "is not an ngpoll-result file"),
        (lambda text: "<!DOCTYPE html>", "is a web page"),
        (lambda text: "host,result\n", "is not JSON"),
    ],
)
def test_a_spoilt_result_is_named_as_what_it_is(file, spoil, words):
    file.write_text(spoil(file.read_text()))
    result = ngpoll("report", file)
    assert result.exit_code == 1
    assert words in result.output


def test_a_report_never_overwrites_a_result(file):
    before = file.read_bytes()
    assert "is a result file" in ngpoll("report", "--html", file, file).output
    assert file.read_bytes() == before


def test_ten_times_the_results_take_ten_times_the_work(tmp_path):
    """Counted in calls, which a busy machine does not change."""
    files = [save(measured(["depth"], THREE), tmp_path / f"{n}.json") for n in range(30)]

    def calls(paths):
        events = []
        sys.setprofile(lambda *_: events.append(None))
        ngpoll("report", *paths, "--csv", tmp_path / "csv", "--markdown", tmp_path / "md")
        sys.setprofile(None)
        return len(events)

    calls(files[:1])
    assert 7 < calls(files) / calls(files[:3]) < 11


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_format_version_opens_whole(version):
    stored = Path(__file__).parents[1] / f"stored/result-{version}.json"
    output = ngpoll("report", stored, "--csv", "-").stdout
    points = list(csv.DictReader(output.splitlines()))
    runs = json.loads(stored.read_text())["runs"]
    assert sum(len(row["runs"].split()) for row in points) == len(runs)
    for row in points:
        repeats = [runs[int(number)]["figures"]["iops"] for number in row["runs"].split()]
        assert float(row["iops"]) == fmean(repeats)


def test_a_baseline_ignores_labels_and_counts_the_points_that_it_could_not_compare(file, tmp_path):
    slower = measured(contenders=THREE[:2], factor=0.5)
    slower.points = [replace(point, case="Renamed") for point in slower.points]
    result = ngpoll("report", "--baseline", file, save(slower, tmp_path / "new.json"))
    assert result.exit_code == 3
    assert "2 of 2 figures are worse" in result.stdout
    assert "lacks 1 point of the baseline" in result.stdout


@pytest.mark.parametrize(("overlap", "flags"), [(0, "apart"), (0.8, "apart"), (0.95, "")])
def test_processes_that_ran_apart_are_flagged(tmp_path, overlap, flags):
    result = measured(contenders=["vfio"])
    result.system["virtual"] = "no"
    result.runs[1].figures.overlap = overlap
    assert [row["flags"] for row in rows(result, tmp_path)] == [flags]


def test_a_run_without_a_cpu_figure_is_flagged(tmp_path):
    result = measured(contenders=["vfio"])
    result.system["virtual"] = "no"
    result.runs[1].figures.cpu = None
    assert [row["flags"] for row in rows(result, tmp_path)] == ["short"]


def test_the_parts_of_a_latency_add_up_to_it_or_are_left_out(tmp_path):
    result = measured(["latency"], ["vfio"])
    result.runs[0].figures.submission_ns = 1e6
    spoilt, sound = rows(result, tmp_path)
    assert (spoilt["submission_ns"], spoilt["completion_ns"]) == ("", "")
    assert "parts" in spoilt["flags"]
    parts = float(sound["submission_ns"]) + float(sound["completion_ns"])
    assert parts == pytest.approx(float(sound["latency_ns"]))


def published():
    result = measured(contenders=THREE)
    result.host, result.drives[0].serial = "db-7.example.org", "S3X9NX0K"
    result.command = ["ngpoll", "compare", "--plan", "my plan.toml", "s3x9nx0k"]
    result.command.append("/dev/disk/by-id/nvme-eui.0025388b")
    result.system["command_line"] = "root=/dev/mapper/db--7--vg-root"
    result.software = {"fio": "fio-3.39"}
    result.tuning = {"ngpoll": {"ngpoll parameters": "poll_queues=7"}}
    result.plans[0].source = 'title = "On db-7"'
    result.runs[0].commands = [["ngbench", "-d128", "/dev/disk/by-id/nvme-Model_S3X9NX0K"]]
    result.runs.append(Run(point=0, repeat=3, outcome="failed", cause="serial 'S3X9NX0K' left"))
    return result


@pytest.mark.parametrize("form", ["--html", "--markdown"])
def test_a_report_is_enough_to_repeat_the_run(tmp_path, form):
    output = ngpoll("report", save(published(), tmp_path / "r.json"), form, "-").stdout
    text = Page(MarkdownIt().enable("table").render(output) if "mark" in form else output).text
    wanted = ["compare --plan 'my plan.toml'", "fio-3.39", "poll_queues=7", "ngbench -d128"]
    assert [each for each in [*wanted, 'title = "On db-7"'] if each not in text] == []


@pytest.mark.parametrize("options", ["", "--html -", "--markdown -", "--csv -"])
def test_an_anonymous_report_has_no_host_name_and_no_serial_number(tmp_path, options):
    path = save(published(), tmp_path / "r.json")
    names = re.compile(r"db-+7|example|s3x9|0025388b", re.I)
    named, hidden = (
        re.sub(r"base64,\S+|[0-9a-f-]{36}", "", ngpoll("report", path, *more).stdout)
        for more in (options.split(), [*options.split(), "--anonymous"])
    )
    assert names.search(named)
    assert "host1" in hidden
    assert not names.search(hidden)


def test_a_change_within_the_noise_is_unclear_and_not_the_same(file, tmp_path):
    new = measured(contenders=THREE)
    new.runs[0].figures.iops /= 2
    result = ngpoll("report", "--baseline", file, save(new, tmp_path / "new.json"))
    assert (result.exit_code, result.stdout.count(" unclear ")) == (0, 1)
