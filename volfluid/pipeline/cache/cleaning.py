"""`volfluid clean`: delete what volfluid wrote and no longer needs, and nothing else.

It deletes before it writes anything, so that it works on a full disk.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from volfluid.core.errors import VolfluidError, log
from volfluid.formats.files import name_within
from volfluid.pipeline.cache.assets import unused_assets
from volfluid.pipeline.cache.manifest import Manifest, is_run_folder, manifest_of
from volfluid.pipeline.cache.notices import amount_text, listed
from volfluid.pipeline.layout.paths import SOURCES


@dataclass
class _CleaningTally:
    """What has been deleted so far, and what has been left."""

    deleted_sizes: list[int] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    links: set[str] = field(default_factory=set)


def _delete(manifest: Manifest, names: Iterable[str], tally: _CleaningTally) -> None:
    """Delete the files that are as volfluid wrote them, and are not reached through a link."""
    for name in names:
        link = manifest.link_to(name)
        if link is not None:
            tally.links.add(str(link))
        elif manifest.is_intact(name):
            tally.deleted_sizes.append(manifest.delete(name))
        else:
            tally.edited.append(str(manifest.folder / name))


def _clean_folder(manifest: Manifest, tally: _CleaningTally) -> None:
    """Clean one run folder, without those of its further sources."""
    with manifest.locked(allow_full_disk=True):
        manifest.delete_partial_files()
        manifest.forget_missing()
        _delete(manifest, manifest.kept_names(), tally)
        _delete(manifest, unused_assets(manifest), tally)
        if not manifest.is_damaged:
            # If the disk is still full, the next command drops the deleted files' records.
            with contextlib.suppress(VolfluidError):
                manifest.save()


def clean(folder: Path) -> str:
    """Delete what a run has set aside, and the assets that it no longer uses. Return how much."""
    tally = _CleaningTally()
    _clean_folder(manifest_of(folder), tally)
    for source in filter(is_run_folder, sorted(folder.glob(f"{SOURCES}*"))):
        if name_within(source, folder):
            _clean_folder(Manifest(source), tally)
        else:
            tally.links.add(str(source))

    if tally.edited:
        log.warning(f"kept {listed(tally.edited)}, which may hold your own work")
    if tally.links:
        log.warning(f"kept {listed(sorted(tally.links))}, since links are not followed")
    return amount_text(len(tally.deleted_sizes), sum(tally.deleted_sizes))
