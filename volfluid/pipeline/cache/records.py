"""run.json and its journal, as they are stored. `manifest` decides what goes into them."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, TypeAdapter

from volfluid.core.errors import InputError, VolfluidError
from volfluid.formats.files import write_json

MANIFEST_FILE, LOCK_FILE, JOURNAL_FILE = "run.json", ".volfluid-lock", ".volfluid-journal"
_FORMAT_VERSION = 2


@dataclass
class Record:
    """What is known about one finished file."""

    stamps: dict[str, str]  # its cache keys, under the name that run.json has for them
    notes: dict[str, Any] = field(default_factory=dict)
    sha256: str | None = None  # of its content, which version 1 did not record
    status: tuple[int, int] | None = None  # its size and modification time, to spare hashing it


Records = dict[str, Record | None]  # by path; None for a file that is claimed and not finished
_Points = list[list[float]]
_RECORDS = TypeAdapter(Records)


class _Facts(BaseModel):
    """What every run that has begun says about itself."""

    name: str
    extent: tuple[float, _Points, float] | tuple[float, _Points, float, _Points | None]
    size: tuple[int, int]
    backend: str
    files: list[list[Any]] | None
    survey: dict[str, Any]


def _inside(records: Records, path: Path) -> Records:
    for name in records:
        if PurePosixPath(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{path}: lists {name!r}, outside its folder; remove that entry")
    return records


def read_manifest(folder: Path) -> tuple[int, dict[str, Any], Records] | None:
    """Return the version, the facts and the records in run.json, or None if it is damaged."""
    path = folder / MANIFEST_FILE
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored["format_version"]) <= _FORMAT_VERSION:
            facts, records = dict(stored["run"]), _RECORDS.validate_python(stored["files"])
            if facts:
                _Facts.model_validate(facts)
    except (FileNotFoundError, ValueError, LookupError, TypeError, RecursionError):
        return None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; choose another -o") from None
    if version > _FORMAT_VERSION:
        raise InputError(f"{path}: format_version {version} needs a newer volfluid; upgrade it")
    return version, facts, _inside(records, path)


def read_journal(path: Path) -> tuple[Records, bool]:
    """Return the records that a killed command left, and whether every line could be read."""
    records: Records = {}
    is_whole = True
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        for line in path.read_bytes().splitlines():
            try:
                records |= _inside(_RECORDS.validate_python(json.loads(line)), path)
            except (ValueError, RecursionError):
                is_whole = False
    return records, is_whole


def _plain(records: Records) -> dict[str, Any]:
    return {name: records[name] and vars(records[name]) for name in sorted(records)}


def write_manifest(folder: Path, facts: dict[str, Any], records: Records) -> None:
    """Write run.json, which then holds all that the journal did."""
    content = {"run": dict(sorted(facts.items())), "files": _plain(records)}
    write_json(folder / MANIFEST_FILE, {"format_version": _FORMAT_VERSION} | content)
    (folder / JOURNAL_FILE).unlink(missing_ok=True)


def append_to_journal(folder: Path, records: Records) -> None:
    """Note changed `records` in a way that survives a kill."""
    try:
        with (folder / JOURNAL_FILE).open("a", encoding="utf-8") as journal:
            journal.write(json.dumps(_plain(records)) + "\n")
    except OSError as error:
        raise VolfluidError(
            f"{folder}: cannot be written: {error.strerror}; free some space"
        ) from None
