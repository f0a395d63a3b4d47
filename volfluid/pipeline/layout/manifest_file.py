"""Read and write run.json and its journal. `cache.manifest` decides what goes into them."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import TypeAdapter

from volfluid.core.errors import InputError, VolfluidError
from volfluid.formats.files import write_json
from volfluid.pipeline.keys.names import spelled
from volfluid.pipeline.layout.paths import (
    JOURNAL_FILE,
    MANIFEST_FILE,
    OTHER_FOLDER,
    PREVIOUS,
    split_kept,
)
from volfluid.pipeline.layout.records import (
    FORMAT_VERSION,
    FileRecord,
    FileRecords,
    ManifestContent,
    RunRecord,
    Setup,
)

_FILE_RECORDS = TypeAdapter(FileRecords)
_SETUPS = TypeAdapter(dict[str, Setup])
_KEPT_PATH = re.compile(rf"{PREVIOUS}[0-9]+/.")
# What parsing raises for a file that is not JSON, or has another structure.
_DAMAGE = ValueError, LookupError, TypeError, RecursionError


def _require_inside(records: FileRecords, path: Path) -> None:
    """Refuse the manifest or journal at `path` if it lists a file outside its folder."""
    for name in records:
        if PurePosixPath(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{path}: lists {name!r}, outside its folder; remove that entry")


def _parse_run(data: Any) -> RunRecord | None:
    return None if data == {} else RunRecord.model_validate(data)


def _parse_manifest(data: dict[str, Any]) -> ManifestContent:
    """Return the records in run.json's data. Raise one of `_DAMAGE` if it has another structure."""
    files = _FILE_RECORDS.validate_python(data["files"])
    for name in files:
        if name.startswith(PREVIOUS) and not _KEPT_PATH.match(name):
            raise ValueError(f"{name} is in no generation")

    previous = dict(data.get("previous", {}))
    return ManifestContent(
        format_version=data["format_version"],
        run=_parse_run(data["run"]),
        files=files,
        setups=_SETUPS.validate_python(data.get("setups", {})),
        previous={generation: _parse_run(run) for generation, run in previous.items()},
    )


def read_manifest(folder: Path) -> ManifestContent | None:
    """Return the content of run.json, in the format that it has, or None if it is damaged."""
    path = folder / MANIFEST_FILE
    try:
        data = json.loads(path.read_bytes())
        version = data["format_version"]
        content = _parse_manifest(data) if version <= FORMAT_VERSION else None
    except (FileNotFoundError, *_DAMAGE):
        return None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; " + OTHER_FOLDER) from None

    if content is None:
        raise InputError(f"{path}: format_version {version} needs a newer volfluid; upgrade it")
    _require_inside(content.files, path)
    return content


def read_journal(path: Path) -> tuple[FileRecords, bool]:
    """Return the records that a killed command left, and whether every line could be read."""
    try:
        lines = path.read_bytes().splitlines()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return {}, True

    records: FileRecords = {}
    is_whole = True
    for line in lines:
        try:
            entry = _FILE_RECORDS.validate_python(json.loads(line))
            _require_inside(entry, path)
        except _DAMAGE:
            is_whole = False
        else:
            records |= entry
    return records, is_whole


def _file_data(record: FileRecord | None) -> dict[str, Any] | None:
    if record is None:
        return None
    return vars(record) | {"stamps": spelled(record.stamps)}


def _files_data(records: FileRecords) -> dict[str, Any]:
    return {name: _file_data(records[name]) for name in sorted(records)}


def _run_data(run: RunRecord | None) -> dict[str, Any]:
    if run is None:
        return {}
    return dict(sorted(run.model_dump(exclude_unset=True).items()))


def header_data(content: ManifestContent) -> dict[str, Any]:
    """Return all of run.json but its files. It leaves out what no file refers to any longer."""
    used_setups = {record.setup for record in content.files.values() if record}
    if content.run and content.run.setup:
        used_setups.discard(content.run.setup.key)  # which "run" holds
    kept = (name for name in content.files if name.startswith(PREVIOUS))
    generations = {split_kept(name).generation for name in kept}

    return {
        "format_version": FORMAT_VERSION,
        "run": _run_data(content.run),
        "setups": {key: vars(setup) for key, setup in content.setups.items() if key in used_setups},
        "previous": {
            generation: _run_data(run)
            for generation, run in content.previous.items()
            if generation in generations
        },
    }


def write_manifest(folder: Path, content: ManifestContent) -> None:
    """Write run.json, which then holds all that the journal did."""
    write_json(folder / MANIFEST_FILE, header_data(content) | {"files": _files_data(content.files)})
    (folder / JOURNAL_FILE).unlink(missing_ok=True)


def append_to_journal(folder: Path, records: FileRecords) -> None:
    """Note changed `records` in a way that survives a kill."""
    try:
        with (folder / JOURNAL_FILE).open("a", encoding="utf-8") as journal:
            journal.write(json.dumps(_files_data(records)) + "\n")
    except OSError as error:
        raise VolfluidError(
            f"{folder}: cannot be written: {error.strerror}; free some space"
        ) from None
