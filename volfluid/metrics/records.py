"""The layout of metrics.json, for type checkers. docs/formats.md says what each key means."""

from typing import NotRequired, TypedDict

Row = dict[str, float | None]  # one frame's number and its values


class MethodMetrics(TypedDict):
    """One method's scores, each a mean over the scored frames, or None where it does not apply."""

    psnr: float
    ssim: float
    flip: float
    liquid_psnr: float | None
    liquid_ssim: float | None
    liquid_flip: float | None
    depth_error: float | None
    normal_error: float | None
    iou: float | None
    flicker: float | None
    ms_per_frame: float | None
    ms_drawing: float | None
    label: str
    tied_with: list[str]
    # With `metrics.truth` or with several sources.
    surface_distance: NotRequired[float | None]
    surface_normal_error: NotRequired[float | None]
    # With several sources.
    chamfer: NotRequired[float | None]
    mse: NotRequired[float | None]
    sinkhorn: NotRequired[float | None]
    kinetic_energy_error: NotRequired[float | None]
    frames: list[Row]


class MeshSummary(TypedDict):
    """The meshes of a run."""

    watertight: bool
    volume_ratio: float | None
    triangles: float | None
    frames: list[Row]


class RunMetrics(TypedDict):
    """What `compare` returns."""

    reference: str
    noise_floor: float | None
    size: list[int]
    frames: list[int]
    methods: dict[str, MethodMetrics]
    meshes: MeshSummary
    solver: list[Row]
    sources: NotRequired[dict[str, MethodMetrics]]
