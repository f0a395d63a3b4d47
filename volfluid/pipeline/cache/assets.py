"""A run folder's own copies of the files that it was made from, in assets/<hash>/.

They make the folder work on another machine, and keep an input safe that lies among its outputs.
"""

import functools
from collections.abc import Mapping
from pathlib import Path

from volfluid.formats.files import copy_file, file_digest, name_within
from volfluid.formats.meshes import companion_files
from volfluid.pipeline.cache.keys import digest
from volfluid.pipeline.cache.kinds import REPORT_SCENE
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.cache.records import ASSETS, SCENE_FILE
from volfluid.scene.fields import files_of


def is_asset(manifest: Manifest, path: Path) -> bool:
    return (manifest.name_of(path) or "").startswith(ASSETS)


def is_output(manifest: Manifest, path: Path) -> bool:
    """Tell whether a command in this folder might move a file."""
    return manifest.name_of(path) is not None and not is_asset(manifest, path)


def store_files(manifest: Manifest, files: Mapping[str, Path]) -> str:
    """Copy `files` into one folder under these names, unless they are there. Return its name."""
    hashes = {name: file_digest(path) for name, path in files.items()}
    folder = f"{ASSETS}{digest(hashes)}"
    for name, path in files.items():
        copy = manifest.folder / (stored := f"{folder}/{name}")
        if not (manifest.has(stored, {}) and file_digest(copy) == hashes[name]):
            manifest.write(stored, {}, functools.partial(copy_file, path))
    return folder


def store_asset(manifest: Manifest, path: Path) -> str:
    """Return the name in the run folder of a sky, a mesh or a glob. It is copied if need be."""

    def own(one: Path) -> str:
        return one.name.encode(errors="replace").decode()  # scene.toml must be able to name it

    if not (found := files_of(path)) or all(is_asset(manifest, one) for one in found):
        return str(name_within(path, manifest.folder) or path)
    files = {own(one): one for one in found}
    files |= {name: path.parent / name for one in found for name in companion_files(one)}
    return f"{store_files(manifest, files)}/{own(path)}"


def unused_assets(manifest: Manifest) -> list[str]:
    """Return the assets that the settings of no file in the folder refer to."""
    scenes = (manifest.folder / name for name in (SCENE_FILE, REPORT_SCENE))
    text = manifest.text().encode() + b"".join(one.read_bytes() for one in scenes if one.is_file())
    return [name for name in manifest.names(ASSETS) if name.split("/")[1].encode() not in text]
