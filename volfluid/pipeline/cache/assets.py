"""A run folder's own copies of the files that it was made from, in assets/<hash>/.

They make the folder work on another machine, and keep an input safe that lies among its outputs.
"""

import functools
from collections.abc import Mapping
from pathlib import Path

from volfluid.formats.files import copy_file, file_digest, name_within
from volfluid.formats.meshes import companion_files
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.layout.paths import ASSETS, REPORT_SCENE, SCENE_FILE
from volfluid.scene.tables.fields import files_of


def is_asset(manifest: Manifest, path: Path) -> bool:
    name = manifest.name_of(path)
    return name is not None and name.startswith(ASSETS)


def is_output(manifest: Manifest, path: Path) -> bool:
    """Tell whether a command in this folder might move a file."""
    return manifest.name_of(path) is not None and not is_asset(manifest, path)


def store_files(manifest: Manifest, files: Mapping[str, Path]) -> str:
    """Copy `files` into one folder under these names, unless they are there. Return its name."""
    hashes = {name: file_digest(path) for name, path in files.items()}
    folder = f"{ASSETS}{digest(hashes)}"
    for name, path in files.items():
        copy = f"{folder}/{name}"
        is_there = manifest.has(copy, {}) and file_digest(manifest.folder / copy) == hashes[name]
        if not is_there:
            manifest.write(copy, {}, functools.partial(copy_file, path))
    return folder


def _utf8_name(path: Path) -> str:
    """Return a file's name in a form that scene.toml can hold."""
    return path.name.encode(errors="replace").decode()


def store_asset(manifest: Manifest, path: Path) -> str:
    """Return the name in the run folder of a sky, a mesh or a glob. It is copied if need be."""
    matched = files_of(path)
    if all(is_asset(manifest, file) for file in matched):
        return name_within(path, manifest.folder) or str(path)

    files = {_utf8_name(file): file for file in matched}
    for file in matched:
        for companion in companion_files(file):
            files[companion] = path.parent / companion
    return f"{store_files(manifest, files)}/{_utf8_name(path)}"


def unused_assets(manifest: Manifest) -> list[str]:
    """Return the assets whose folder's hash occurs in no settings that the run has stored."""
    settings = manifest.header_text().encode()
    for name in (SCENE_FILE, REPORT_SCENE):
        path = manifest.folder / name
        if path.is_file():
            settings += path.read_bytes()

    def is_used(asset: str) -> bool:
        folder_hash = Path(asset).parts[1]
        return folder_hash.encode() in settings

    return [asset for asset in manifest.names(ASSETS) if not is_used(asset)]
