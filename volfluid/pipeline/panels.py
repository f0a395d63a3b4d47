"""Make the entries of a comparison: methods, variants of them, and users' own images or meshes."""

import glob
import re
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from volfluid.core.errors import InputError, OverrideError
from volfluid.formats.files import file_identity
from volfluid.formats.meshes import read_mesh
from volfluid.formats.particles.numbering import Entry
from volfluid.formats.particles.sequences import find_sequence
from volfluid.pipeline.cache.keys import digest, stage_key, versioned
from volfluid.pipeline.inputs.sources import Source
from volfluid.pipeline.outputs.panel import Panel
from volfluid.renderers.coloring import foreseen_range
from volfluid.renderers.methods import BUILT_IN
from volfluid.renderers.registry import check_name
from volfluid.renderers.variants import parse_variant, variant_words
from volfluid.scene.effects import Whitewater
from volfluid.scene.fields import Stage, files_of
from volfluid.scene.schema import shutter_time

_PICTURES = r"png|jpe?g|webp|tiff?|exr|hdr"
_EXTERNAL = re.compile(rf"\.({_PICTURES}|obj|ply|stl|glb|vt[kpu])$", re.I)


def split_methods(text: str) -> list[str]:
    """Split `--methods` at the commas that are not within brackets."""
    return [part.strip() for part in re.split(r",(?![^\[]*\])", text) if part.strip()]


def variant_names(spec: str) -> tuple[str, str]:
    """Return the name of a variant's files, and its label."""
    label = " ".join(variant_words(spec))
    slug = re.sub(r"[^\w.]+", "-", label.replace("=-", "=minus ")).strip("-")
    return slug if len(slug) <= 80 else f"{slug[:60]}-{digest(spec)}", label


def method_panel(spec: str, source: Source) -> Panel:
    """Make a panel from "raymarch", or from a variant such as "raymarch:bounces=2:step=0.5"."""
    variant = parse_variant(spec)
    overrides = variant.overrides
    try:
        scene = source.varied(overrides) if overrides else source.scene
    except OverrideError as error:
        raise InputError(f"--methods {spec}: {error.problem}") from None
    # A user's function can change without a trace, so its pictures are always drawn again.
    code = variant_words(spec)[0] if variant.is_built_in else uuid.uuid4()
    look = stage_key(scene, Stage.RENDER, source.backend)
    name, colors = scene.render.color_by, "render.color_" in variant.method.reads
    ranges = {key: ends for key, ends in source.ranges().items() if key == name} if colors else {}
    foreseen = colors and not ranges and foreseen_range(scene, name)  # a longer run has more ids
    others = filter(None, [ranges, foreseen, shutter_time(scene)])
    cache_key = versioned(digest(code, look, source.size, *others), variant.method.version)
    more: dict[str, Any] = {
        "varies": tuple(overrides),
        "surface": variant.surface,
        "ranges": ranges,
    }
    return Panel(*variant_names(spec), spec, scene, cache_key, variant.method, **more)


def without_whitewater(panel: Panel) -> Panel:
    scene = panel.scene.model_copy(update={"whitewater": Whitewater()})
    return replace(panel, scene=scene, cache_key=digest(panel.cache_key, "no whitewater"))


def external_files(name: str, folder: str | Path) -> list[Entry]:
    check_name(name)
    if not (entries := find_sequence(str(folder), _EXTERNAL)):
        raise InputError(f"--external {name}={folder}: no such folder; check the path")
    return entries


def _by_frame(
    label: str, entries: list[Entry], source: Source, chosen: Sequence[int]
) -> dict[int, Path]:
    files = {entry.number: entry.path.resolve() for entry in entries}
    every, wanted = [ref.number for ref in source.refs], [source.refs[i].number for i in chosen]
    if len(files) == len(every):
        return dict(zip(every, files.values(), strict=True))
    if missing := [number for number in wanted if number not in files]:
        raise InputError(
            f"{label}: has no file for frame {missing[0]}; number the files as the frames are, or "
            f"give one for each of the {len(every)}"
        )
    return files


def true_surfaces(source: Source, chosen: Sequence[int]) -> dict[int, Path]:
    """Return the files of `metrics.truth` by frame number, after reading the first."""
    if (truth := source.scene.metrics.truth) is None:
        return {}
    read_mesh(files_of(path := Path(truth))[0], allow_empty=True)
    if path.is_file():
        return {ref.number: path for ref in source.refs}
    entries = find_sequence(f"{glob.escape(str(path.parent))}/{path.name}", _EXTERNAL)
    return _by_frame(f"metrics.truth {truth}", entries, source, chosen)


def external_panel(name: str, folder: str | Path, source: Source, chosen: Sequence[int]) -> Panel:
    """Make a panel from a folder of pictures, or of meshes that `mesh-trace` draws."""
    entries = external_files(name, folder)
    files = _by_frame(f"--external {name}={folder}", entries, source, chosen)
    are_pictures = re.fullmatch(_PICTURES, entries[0].path.suffix[1:], re.I)
    method = None if are_pictures else BUILT_IN["mesh-trace"]
    look = stage_key(source.scene, Stage.RENDER, source.backend)
    cache_key = digest([file_identity(path) for path in files.values()], look, source.size)
    return Panel(name, name, str(Path(folder).resolve()), source.scene, cache_key, method, files)


def require_distinct(panels: Sequence[Panel]) -> None:
    names = [panel.name.lower() for panel in panels]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(
            f"'{twice}' is named twice; remove one, or vary it as in {twice}:bounces=2"
        )
    if not panels:
        raise InputError("--methods names no method; name one, such as raymarch")
