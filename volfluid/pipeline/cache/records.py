"""run.json and its journal, as they are stored. `manifest` decides what goes into them."""

import contextlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, TypeAdapter

from volfluid.core.errors import InputError, VolfluidError
from volfluid.formats.files import write_json
from volfluid.pipeline.cache.keys import digest

MANIFEST_FILE = "run.json"
LOCK_FILE = ".volfluid-lock"
JOURNAL_FILE = ".volfluid-journal"
SCENE_FILE = "scene.toml"
PREVIOUS = "previous/"
ASSETS = "assets/"
FORMAT_VERSION = 3

Facts = dict[str, Any]  # about a run as a whole
Setup = dict[str, Any]  # the facts that say how a file was made: "settings", "size" and "backend"


@dataclass
class Record:
    """What is known about one finished file."""

    stamps: dict[str, str]  # its cache keys, under the name that run.json has for them
    notes: dict[str, Any] = field(default_factory=dict)
    sha256: str | None = None  # of its content, which version 1 did not record
    status: tuple[int, int] | None = None  # its size and modification time, to spare hashing it
    setup: str | None = None  # the digest of the `Setup` that it was made with
    is_edited: bool = False  # it holds, or may hold, somebody else's work


Records = dict[str, Record | None]  # by path; None for a file that is claimed and not finished
_Points = list[list[float]]
_RECORDS = TypeAdapter(Records)
_TABLES = TypeAdapter(dict[str, dict[str, Any]])


@dataclass
class Stored:
    """The content of run.json."""

    version: int = FORMAT_VERSION
    facts: Facts = field(default_factory=dict)
    files: Records = field(default_factory=dict)
    setups: dict[str, Setup] = field(default_factory=dict)  # by digest
    # For each folder in previous/, the facts from before the command that filled it.
    earlier_facts: dict[str, Facts] = field(default_factory=dict)


class _Facts(BaseModel):
    """What every run that has begun says about itself."""

    name: str
    extent: tuple[float, _Points, float] | tuple[float, _Points, float, _Points | None]
    size: tuple[int, int]
    backend: str
    files: list[list[Any]] | None
    survey: dict[str, Any]


def setup_in(facts: Facts) -> Setup | None:
    """Return None for the facts of version 1, and for those of a run that has not begun."""
    if "settings" not in facts:
        return None
    return {name: facts[name] for name in ("settings", "size", "backend")}


def _inside(records: Records, path: Path) -> Records:
    for name in records:
        if PurePosixPath(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{path}: lists {name!r}, outside its folder; remove that entry")
    return records


def _parsed(content: dict[str, Any]) -> Stored:
    stored = Stored(
        content["format_version"],
        dict(content["run"]),
        _RECORDS.validate_python(content["files"]),
        _TABLES.validate_python(content.get("setups", {})),
        _TABLES.validate_python(content.get("previous", {})),
    )
    for name in stored.files:
        if name.startswith(PREVIOUS) and not re.match(rf"{PREVIOUS}[0-9]+/.", name):
            raise ValueError(name)
    for facts in filter(None, [stored.facts, *stored.earlier_facts.values()]):
        _Facts.model_validate(facts)
    if setup := setup_in(stored.facts):
        stored.setups[digest(setup)] = setup
    return stored


def read_manifest(folder: Path) -> Stored | None:
    """Return the content of run.json, or None if it is damaged."""
    path = folder / MANIFEST_FILE
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
        stored = _parsed(content) if version <= FORMAT_VERSION else None
    except (FileNotFoundError, ValueError, LookupError, TypeError, RecursionError):
        return None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; choose another -o") from None
    if stored is None:
        raise InputError(f"{path}: format_version {version} needs a newer volfluid; upgrade it")
    _inside(stored.files, path)
    return stored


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


def content_of(stored: Stored) -> dict[str, Any]:
    """Return run.json as plain data. It leaves out what no file refers to any longer."""
    used = {record.setup for record in stored.files.values() if record}
    used.discard(digest(setup_in(stored.facts)))  # which the facts hold
    generations = {name.split("/")[1] for name in stored.files if name.startswith(PREVIOUS)}
    return {
        "format_version": FORMAT_VERSION,
        "run": dict(sorted(stored.facts.items())),
        "setups": {key: one for key, one in stored.setups.items() if key in used},
        "previous": {key: one for key, one in stored.earlier_facts.items() if key in generations},
        "files": _plain(stored.files),
    }


def write_manifest(folder: Path, stored: Stored) -> None:
    """Write run.json, which then holds all that the journal did."""
    write_json(folder / MANIFEST_FILE, content_of(stored))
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
