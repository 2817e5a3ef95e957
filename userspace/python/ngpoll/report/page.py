# SPDX-License-Identifier: GPL-2.0
"""A report as one HTML page that needs nothing else."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from .charts import draw
from .conclusions import METHOD
from .document import Document, Part, Section


def _charts(section: Section, part: Part) -> list[tuple[str, str]]:
    # On the chart itself, since charts get copied without their page.
    remark = "".join(f" ({flag})" for flag in section.flags)
    return [(title, b64encode(svg).decode()) for title, svg in draw(part.case, remark)]


def html(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template("page.html.jinja")
    return page.render(document=document, charts=_charts, method=METHOD)
