# SPDX-License-Identifier: GPL-2.0
"""Versioned JSON files that are whole whenever the program is killed."""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from . import Refusal

Document = TypeVar("Document")


def save(path: Path, document: object) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with draft.open("xb") as file:
        file.write(msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(
            f"{path} is not UTF-8 text. Save it as UTF-8, if it is the right file."
        ) from None
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}. Check the name.") from None


def _decode(path: Path, name: str) -> Any:
    text = read_text(path)
    start = text.lstrip()[:1]
    if start == "<":
        raise Refusal(f"{path} is a web page, not an {name} file. Name the .json file beside it.")
    if start != "{":
        state = "not JSON" if start else "empty"
        raise Refusal(f"{path} is {state}, and so not an {name} file. Check the name.")
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        state = "cut off" if "truncated" in str(error) else "damaged"
        raise Refusal(f"{path} is {state} ({error}). Copy it again from its source.") from None


def load(path: Path, kind: type[Document], name: str, newest: int) -> Document:
    """`name` is what the file's `format` must be."""
    data = _decode(path, name)
    if data.get("format") != name:
        raise Refusal(f'{path} is not an {name} file: it lacks "format": "{name}".')
    if isinstance(version := data.get("version"), int) and version > newest:
        raise Refusal(
            f"{path} is from a newer ngpoll: it has version {version}, and this one reads up "
            f"to {newest}. Upgrade ngpoll."
        )
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        if key := re.search(r"unknown field (`.*)", str(error)):
            raise Refusal(
                f"{path} has a key that ngpoll does not write: {key[1]}. Remove it, or correct "
                "its spelling."
            ) from None
        raise Refusal(
            f"{path} is not as ngpoll writes it ({error}). Correct that, or use an unedited copy."
        ) from None
