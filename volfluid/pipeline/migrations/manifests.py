"""Bring the run.json of an earlier release to the current format, in memory.

A new format adds one step here, which `migrate` calls after the others.
"""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from volfluid.formats.files import name_within
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.names import LOOK_KEY, SIZE_KEY
from volfluid.pipeline.layout.manifest_file import read_journal
from volfluid.pipeline.layout.paths import MANIFEST_FILE, PREVIOUS, SCENE_FILE
from volfluid.pipeline.layout.records import (
    FORMAT_VERSION,
    SOLVER_VERSION_NOTE,
    FileRecord,
    ManifestContent,
    RunRecord,
)

_JOURNAL_OF_VERSION_1 = ".journal"


def migrate(content: ManifestContent, folder: Path) -> list[Path]:
    """Update `content` in place. Return the files that are obsolete once it has been written."""
    obsolete = []
    if content.format_version == 1:
        obsolete = _from_version_1(content, folder)
    if content.format_version <= 2:
        _from_version_2(content)
    content.format_version = FORMAT_VERSION

    # In any format, since `restore` can bring back the run as version 1 recorded it.
    if content.run is not None:
        content.run = _with_pattern(content.run, folder)
    return obsolete


def _from_version_1(content: ManifestContent, folder: Path) -> list[Path]:
    """Version 1 had another journal, and at first no cache key for the pictures' size."""
    journal = folder / _JOURNAL_OF_VERSION_1
    journalled, _ = read_journal(journal)
    content.files |= journalled

    size_key = digest(content.run.size if content.run else None)
    for name, record in content.files.items():
        if record and LOOK_KEY in record.stamps and SIZE_KEY not in record.stamps:
            content.files[name] = replace(record, stamps=record.stamps | {SIZE_KEY: size_key})
    return [journal] if journalled else []


def _with_pattern(run: RunRecord, folder: Path) -> RunRecord:
    """Version 1 noted no pattern. If the particle files lie in the folder, that names them."""
    if "pattern" in run.model_fields_set or not run.files:
        return run
    are_inside = all(name_within(ref.path, folder) for ref in run.imported_frames(folder))
    return run.updated(pattern="." if are_inside else None)


def _from_version_2(content: ManifestContent) -> None:
    """Version 2 noted neither a file's setup, nor its solver's version, nor that it was edited."""
    run = content.run
    setup_key = run.setup.key if run and run.setup else None

    for name, record in content.files.items():
        if record is None:
            continue
        if not name.startswith(PREVIOUS):
            record = replace(record, setup=setup_key)  # all had the last command's settings
        elif not record.stamps and not name.endswith((SCENE_FILE, MANIFEST_FILE)):
            record = replace(record, is_edited=True)  # edited files lost their stamps on moving
        if _is_simulated(name, record):
            # Each format was written by one release, whose solvers have the format's number.
            notes = record.notes | {SOLVER_VERSION_NOTE: content.format_version}
            record = replace(record, notes=notes)
        content.files[name] = record

    if run and run.drawn and run.drawn.others:
        content.run = run.updated(sources=run.drawn)


def _is_simulated(name: str, record: FileRecord) -> bool:
    """Tell whether a solver wrote a file: it is whitewater, or has a count of steps."""
    return "steps" in record.notes or PurePosixPath(name).parent.name == "whitewater"
