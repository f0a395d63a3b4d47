"""Choose particles by their attributes, as `input.keep` and `[[input.phase]]` ask."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.errors import notice_no_effect
from volfluid.core.particles import Particles, map_tensors
from volfluid.core.pytorch.transfer import to_device
from volfluid.formats.particles.point_cloud import Arrays, PointCloud
from volfluid.scene.mixing import source_shares
from volfluid.scene.schema import Scene
from volfluid.scene.tables.files import InputTable


def phase_shares(cloud: PointCloud, scene: Scene, is_eligible: list[bool]) -> Arrays:
    """Return an attribute for each phase with a material: 1 for its particles, and else 0.

    A particle belongs to the first phase that matches it. `is_eligible` tells of each phase whether
    its `files` let it have particles of this cloud.
    """
    unclaimed = np.ones(len(cloud.positions), bool)
    shares = Arrays()
    phases = zip(scene.input.phase, is_eligible, source_shares(scene), strict=False)
    for phase, may_match, share_name in phases:
        members = np.zeros_like(unclaimed)
        if may_match:
            members = unclaimed & cloud.matching(phase.keep, "input.phase.keep")
        unclaimed &= ~members
        if share_name:
            shares[share_name] = members.astype(np.float32)
    return shares


def selected(particles: Particles, scene: Scene) -> Particles:
    """Return those of a program's particles that `[input]` keeps, with their phases' shares.

    They keep their device and their gradients.
    """
    settings = scene.input
    device = particles.positions.device
    if settings.keep:
        is_kept = _as_cloud(particles).matching(settings.keep, "input.keep")
        kept = to_device(torch.from_numpy(np.flatnonzero(is_kept)), device)
        particles = map_tensors(particles, lambda rows: rows[kept])
    if not settings.phase:
        return particles

    is_eligible = [not phase.files for phase in settings.phase]
    shares = phase_shares(_as_cloud(particles), scene, is_eligible)
    particles = map_tensors(particles, lambda rows: rows)  # a copy that shares the tensors
    for name, may_match in zip(source_shares(scene), is_eligible, strict=False):
        # Frames that were once read from a phase's files have its share already.
        if name and (may_match or name not in particles.attributes):
            particles.attributes[name] = to_device(torch.from_numpy(shares[name]), device)
    return particles


def notice_file_keys(settings: InputTable) -> None:
    """Say which keys of `[input]` mean nothing to frames in memory."""
    given = {"input.group": settings.group, "input.root": settings.root}
    for index, phase in enumerate(settings.phase):
        given[f"input.phase[{index}].files"] = phase.files
    keys = [key for key, value in given.items() if value]
    notice_no_effect(keys, "these frames are arrays, and not files")


def _as_cloud(particles: Particles) -> PointCloud:
    """Return the positions, the ids and the attributes on the host, to be matched as a file's."""
    columns = {"id": particles.ids, "ids": particles.ids} | particles.attributes
    arrays = {name: _on_host(rows) for name, rows in columns.items()}
    return PointCloud(_on_host(particles.positions), arrays)


def _on_host(rows: Tensor) -> NDArray[Any]:
    if rows.dtype == torch.bfloat16:  # which NumPy lacks
        rows = rows.float()
    return rows.detach().cpu().numpy()
