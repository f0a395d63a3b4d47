"""`volfluid clean`: delete what volfluid wrote and no longer needs, and nothing else.

It deletes before it writes anything, so that it works on a full disk.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from volfluid.core.errors import VolfluidError, log
from volfluid.formats.files import name_within
from volfluid.pipeline.cache.assets import unused_assets
from volfluid.pipeline.cache.changes import amount, listed
from volfluid.pipeline.cache.kinds import SOURCES
from volfluid.pipeline.cache.manifest import Manifest, is_run_folder, manifest_of


class _Cleaner:
    """Deletes files, and keeps count of what it has deleted and what it has left."""

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self.edited: list[str] = []
        self.links: set[str] = set()

    def _delete(self, manifest: Manifest, names: Iterable[str]) -> None:
        for name in names:
            if link := manifest.link_to(name):
                self.links.add(str(link))
            elif manifest.is_intact(name):
                self.sizes.append(manifest.delete(name))
            else:
                self.edited.append(str(manifest.folder / name))

    def clean(self, manifest: Manifest) -> None:
        with manifest.locked(on_full_disk=True):
            manifest.sweep()
            manifest.forget_missing()
            self._delete(manifest, manifest.kept_names())
            self._delete(manifest, unused_assets(manifest))
            if not manifest.is_damaged:
                # If the disk is still full, the next command drops the deleted files' records.
                with contextlib.suppress(VolfluidError):
                    manifest.save()


def clean(folder: Path) -> str:
    """Delete what a run has set aside, and the assets that it no longer uses. Return how much."""
    cleaner = _Cleaner()
    cleaner.clean(manifest_of(folder))
    for source in filter(is_run_folder, sorted(folder.glob(f"{SOURCES}/*"))):
        if name_within(source, folder):
            cleaner.clean(Manifest(source))
        else:
            cleaner.links.add(str(source))
    if cleaner.edited:
        log.warning(f"kept {listed(cleaner.edited)}, which may hold your own work")
    if cleaner.links:
        log.warning(f"kept {listed(sorted(cleaner.links))}, since links are not followed")
    return amount(len(cleaner.sizes), sum(cleaner.sizes))
