"""Bring the run.json of an earlier release to the current version, in memory."""

from pathlib import Path

from volfluid.pipeline.cache.keys import SOLVER_VERSION, digest
from volfluid.pipeline.cache.records import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    PREVIOUS,
    SCENE_FILE,
    Stored,
    read_journal,
    setup_in,
)


def _from_version_1(stored: Stored, folder: Path) -> Path | None:
    journal = folder / ".journal"
    newer, _ = read_journal(journal)
    stored.files |= newer
    for record in stored.files.values():
        if record and "look" in record.stamps:
            record.stamps.setdefault("size", digest(stored.facts.get("size")))
    return journal if newer else None


def _from_version_2(stored: Stored) -> None:
    setup = setup_in(stored.facts)
    setup_key = None
    if setup:
        for solid in setup["settings"].get("solid", ()):
            solid.setdefault("container", False)  # or the new key would pass for a changed one
        setup_key = digest(setup)
        stored.setups[setup_key] = setup
    for name, record in stored.files.items():
        if record is None:
            continue
        if not name.startswith(PREVIOUS):
            record.setup = setup_key  # all current files had the last command's settings
        elif not record.stamps and not name.endswith((SCENE_FILE, MANIFEST_FILE)):
            record.is_edited = True  # edited files lost their stamps when they were moved
        if "steps" in record.notes or "whitewater" in name.split("/")[-2:-1]:
            # Each format was written by one release, whose solvers have the format's number.
            record.notes[SOLVER_VERSION] = stored.version
    drawn = stored.facts.get("drawn", {})
    if drawn.get("others"):
        stored.facts["sources"] = drawn


def migrate(stored: Stored, folder: Path) -> Path | None:
    """Update `stored`. Return any file that is obsolete once run.json is written again."""
    obsolete = _from_version_1(stored, folder) if stored.version == 1 else None
    if stored.version <= 2:
        _from_version_2(stored)
    stored.version = FORMAT_VERSION
    return obsolete
