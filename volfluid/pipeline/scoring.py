"""Score a gallery's panels against a reference, on a few evenly spaced frames."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean
from typing import Any

from volfluid.formats.files import file_digest
from volfluid.metrics.ranking import ties
from volfluid.metrics.temporal import flicker, flicker_starts
from volfluid.pipeline.cache import keys
from volfluid.pipeline.cache.store import frame_name, read_frame
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.gallery import Gallery
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.outputs.panel import Panel
from volfluid.pipeline.outputs.pictures import store_picture, store_shown
from volfluid.pipeline.outputs.scores import Against, store_error_map
from volfluid.pipeline.outputs.work import Notes
from volfluid.pipeline.panels import true_surfaces
from volfluid.renderers.methods import BUILT_IN
from volfluid.scene.axes import world_scene
from volfluid.scene.fields import Stage

_HALVED_BEYOND = 1280 * 720  # pixels


def _means(rows: list[Notes]) -> dict[str, float | None]:
    known = (
        {key: [row[key] for row in rows if row[key] is not None] for key in rows[0]} if rows else {}
    )
    return {key: fmean(values) if values else None for key, values in known.items()}


class Scoring:
    """Names the reference pictures and the error maps, and gathers their scores.

    Attributes:
        numbers: of the frames that are scored.
    """

    def __init__(self, gallery: Gallery, reference: Panel) -> None:
        self._gallery, self._run = gallery, gallery.run
        source, settings = self._run.source, self._run.source.scene.metrics
        self._first = gallery.panels[0] if self._run.request.others else None
        self._truth = true_surfaces(source, self._run.chosen)
        truth = [file_digest(path) for path in self._truth.values()]
        draws_surface = reference.method and reference.method.needs in ("volume", "mesh")
        if self._truth and draws_surface and not reference.files:
            name, key = f"{reference.name}-truth", keys.digest(reference.cache_key)
            reference = replace(reference, label=f"{reference.label} of the true surface")
            reference = replace(
                reference, name=name, cache_key=key, files=self._truth, is_truth=True
            )
        if not any(panel is reference for panel in gallery.panels):  # which it has checked
            gallery.check(reference)
        self.reference, (width, height) = reference, source.size
        is_slow = reference.method == BUILT_IN["pathtrace"]
        scale = settings.scale or (0.5 if is_slow and width * height > _HALVED_BEYOND else 1.0)
        self.size = max(round(width * scale), 1), max(round(height * scale), 1)
        key = keys.digest(reference.cache_key, self.size, *truth, *["sources"] * bool(self._first))
        self.cache_keys = {"reference": keys.versioned(key, keys.VERSIONS[Stage.SCORES])}
        refs = [source.refs[position] for position in self._run.chosen]
        refs = [ref for ref in refs if str(ref.number) not in source.survey.get("faults", {})]
        self._before = {after.number: ref for ref, after in itertools.pairwise(refs)}
        count = len(refs) if self._first and not is_slow else min(settings.frames, len(refs))
        # The middles of that many equal parts.
        self.numbers = [refs[(2 * i + 1) * len(refs) // (2 * count)].number for i in range(count)]

    def _file(self, number: int) -> str:
        return frame_name("reference", number, "png" if self.reference.method is None else "exr")

    def _error_map(self, panel: Panel, ref: FrameRef, cache_keys: dict[str, str]) -> Output:
        number, source, first, loaders = ref.number, self._run.source, self._first, None
        cache_keys = cache_keys | panel.at(number).cache_keys
        if first and (before := self._before.get(number)):
            where = source.folder.resolve(), before.number, world_scene(source.scene)
            load = functools.partial(read_frame, *where, backend=source.backend)
            other = panel.frames.get(before.number)
            loaders = other.load if other else load, load
            step = keys.digest(before.cache_key, before.number, other and other.cache_key)
            cache_keys[f"step {panel.name} {number}"] = step
        against = Against(self._file(number), self.size, self._truth.get(number), first, loaders)
        score = functools.partial(store_error_map, panel.at(number), against)
        return Output(frame_name(f"errors/{panel.name}", number, "png"), cache_keys, score)

    def outputs(self, ref: FrameRef) -> list[Output]:
        if (number := ref.number) not in self.numbers:
            return []
        file, reference = self._file(number), self.reference.at(number)
        cache_keys = self._gallery.frame_keys(ref, self.cache_keys)
        cache_keys |= reference.cache_keys if reference.frames else {}
        draw = functools.partial(store_picture, reference, self.size, "reference")
        outputs = [Output(file, cache_keys, draw)]
        if file.endswith(".exr"):
            preview = functools.partial(store_shown, file)
            outputs.append(Output(frame_name("reference", number, "png"), cache_keys, preview))
        return outputs + [self._error_map(panel, ref, cache_keys) for panel in self._gallery.panels]

    def scores_at(self, panel: Panel, number: int) -> Notes:
        return self._run.manifest.notes(frame_name(f"errors/{panel.name}", number, "png"))

    def mesh_scores(self, ref: FrameRef) -> Notes:
        """Return the scores of a frame's mesh, if one with these settings was ever made."""
        run = self._run
        name = frame_name("meshes", ref.number, "obj")
        return run.manifest.notes_under(name, run.mesh_keys_of(ref))

    def _solver_health(self, ref: FrameRef) -> Notes:
        notes = self._run.manifest.notes(frame_name("particles", ref.number, "npz"))
        return {key: value for key, value in notes.items() if key != keys.SOLVER_VERSION}

    def _flicker(self, panel: Panel) -> float | None:
        refs = self._run.refs
        windows = (refs[start : start + 3] for start in flicker_starts(len(refs)))
        return flicker(list(self._gallery.pictures(panel, window)) for window in windows)

    def _row(self, panel: Panel, refs: list[FrameRef]) -> dict[str, Any]:
        scores = [self.scores_at(panel, ref.number) for ref in refs]
        return _means(scores) | {
            "flicker": self._flicker(panel),
            "ms_per_frame": self._gallery.milliseconds(panel),
            "ms_drawing": self._gallery.milliseconds(panel, "ms_drawing"),
            "label": panel.label,
            "frames": [
                {"frame": ref.number, "time": ref.time} | row
                for ref, row in zip(refs, scores, strict=True)
            ],
        }

    def metrics(self) -> dict[str, Any]:
        """Return the contents of metrics.json."""
        notes, refs = self._run.manifest.notes, self._run.refs
        scored = [ref for ref in refs if ref.number in self.numbers]
        noise = [{"noise": notes(self._file(ref.number)).get("noise")} for ref in scored]
        floor, panels = _means(noise).get("noise"), self._gallery.panels
        rows = {panel.name: self._row(panel, scored) for panel in panels}
        for name, others in ties(rows, floor).items():
            rows[name]["tied_with"] = others

        def by_frame(rows: Iterable[Notes]) -> list[Notes]:
            return [{"frame": ref.number} | row for ref, row in zip(refs, rows, strict=True) if row]

        meshes = by_frame(map(self.mesh_scores, refs))
        means = _means(meshes)
        return {
            "reference": self.reference.name,
            "noise_floor": floor,
            "size": list(self.size),
            "frames": [ref.number for ref in scored],
            "methods": rows,
            "meshes": {
                "watertight": all(row["watertight"] for row in meshes),
                "volume_ratio": means.get("volume_ratio"),
                "triangles": means.get("triangles"),
                "frames": meshes,
            },
            "solver": by_frame(map(self._solver_health, refs)),
        } | ({"sources": {row["label"]: row for row in rows.values()}} if self._first else {})
