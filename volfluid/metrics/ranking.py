"""The scores by name, which way each is better, and what the reference's noise leaves open."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Score(NamedTuple):
    """How a score is headed in a table."""

    title: str
    unit: str = ""
    is_gain: bool = False  # more is better
    is_brief: bool = True  # it is among the few that a narrow table shows

    @property
    def arrow(self) -> str:
        return "↑" if self.is_gain else "↓"

    @property
    def heading(self) -> str:
        return f"{self.title}, {self.unit}" if self.unit else self.title


SCORES = {
    "liquid_flip": Score("liquid FLIP"),
    "flip": Score("FLIP"),
    "psnr": Score("PSNR", "dB", is_gain=True),
    "ssim": Score("SSIM", is_gain=True),
    "liquid_psnr": Score("liquid PSNR", "dB", is_gain=True, is_brief=False),
    "liquid_ssim": Score("liquid SSIM", is_gain=True, is_brief=False),
    "depth_error": Score("depth error", "m", is_brief=False),
    "normal_error": Score("normal error", "°"),
    "iou": Score("IoU", is_gain=True),
    "surface_distance": Score("surface distance", "m"),
    "surface_normal_error": Score("surface normals", "°"),
    "chamfer": Score("Chamfer", "m"),
    "mse": Score("MSE", "m²"),
    "sinkhorn": Score("Sinkhorn", "m²"),
    "kinetic_energy_error": Score("energy error"),
    "flicker": Score("flicker"),
    "ms_per_frame": Score("time", "ms"),
    "ms_drawing": Score("drawing", "ms", is_brief=False),
}
Rows = Mapping[str, Mapping[str, Any]]  # the scores of each method or source


def number_text(value: float) -> str:
    """Return a score to three figures."""
    if value == 0 or abs(value) >= 99.95:
        return f"{value:.0f}"
    return f"{value:#.3g}" if abs(value) >= 1e-3 else f"{value:.2e}"


def main_score(rows: Rows) -> str:
    return "liquid_flip" if any(row["liquid_flip"] is not None for row in rows.values()) else "flip"


def tied_rows(rows: Rows, floor: float | None) -> dict[str, list[str]]:
    """Return for each row the others that the reference cannot tell from it.

    The reference's noise raises a score by something from zero to the noise floor. So the order of
    two scores is certain only if they are further apart than that.
    """
    key = main_score(rows)

    def are_tied(one: str, other: str) -> bool:
        return one != other and bool(floor and abs(rows[one][key] - rows[other][key]) < floor)

    return {name: [other for other in rows if are_tied(name, other)] for name in rows}


def competing_rows(metrics: Mapping[str, Any]) -> Rows:
    """Return the rows that compete: all but the reference's own."""
    rows: Rows = metrics["methods"]
    return {name: row for name, row in rows.items() if name != metrics["reference"]} or rows


def best_rows(rows: Rows, key: str) -> list[str]:
    """Return the rows with the best value of a score, as it is printed."""
    values = {
        name: float(number_text(row[key])) for name, row in rows.items() if row.get(key) is not None
    }
    choose = max if SCORES[key].is_gain else min
    top = choose(values.values(), default=None)
    return [name for name, value in values.items() if value == top]


def verdict(metrics: Mapping[str, Any]) -> str:
    """Say in one sentence which is closest, which is fastest, and whether noise leaves it open."""
    rows = competing_rows(metrics)
    key = main_score(rows)
    floor = metrics["noise_floor"]
    closest, *behind = sorted(rows.values(), key=lambda row: row[key])
    score = f"{SCORES[key].title} {number_text(closest[key])}"
    if not behind:
        return f"{closest['label']} differs from the reference by {score}."

    parts = [f"{closest['label']} is closest to the reference ({score})"]
    timed = [row for row in rows.values() if row["ms_per_frame"] is not None]
    if timed and "sources" not in metrics:  # which are all drawn alike
        quickest = min(timed, key=lambda row: row["ms_per_frame"])
        time = number_text(quickest["ms_per_frame"])
        parts.append(f"{quickest['label']} is fastest ({time} ms a frame)")

    margin = behind[0][key] - closest[key]
    lead = f"{number_text(margin)} over {behind[0]['label']}"
    if floor is None:
        return f"{' and '.join(parts)}; the lead is {lead}, and the reference has no noise."
    side = "within" if margin < floor else "beyond"
    noise = f"{side} the reference's noise of {number_text(floor)}"
    return f"{' and '.join(parts)}; the lead of {lead} is {noise}."
