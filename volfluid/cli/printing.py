"""A command's results as text, which goes to stdout."""

from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

_NAME_WIDTH = 11  # of the column of names that `info` prints
_MOST_TIMES = 4  # that are listed in full
_UNWRAPPED = 400  # a width of the console at which no table of scores is wrapped


def _value_text(value: object) -> str:
    if value is None:
        return "unknown"
    parts = value if isinstance(value, list) else [value]
    return ", ".join(f"{part:.7g}" if isinstance(part, float) else str(part) for part in parts)


def print_facts(facts: dict[str, Any]) -> None:
    """Print what `info` found, a line for each fact."""
    for name, value in facts.items():
        if name == "first_filled":  # the facts of the first frame that has particles
            if value and value["frame"] is not None:
                print_facts(value)
            continue

        if name == "times" and value and len(value) > _MOST_TIMES:
            value = [*value[:2], "...", value[-1]]
        text = _value_text(value)
        if name in ("min", "max") and value and facts.get("frames", 1) > 1:
            text += " (in the first frame)"
        print(f"{name:<{_NAME_WIDTH}} {text}")


def print_inventory(inventory: dict[str, Any]) -> None:
    """Print a run folder's solver, and the files that its settings would not make."""
    from volfluid.pipeline.cache.notices import listed
    from volfluid.pipeline.migrations.solver_versions import spans_text

    solver = inventory.get("solver")
    if solver and solver["versions"]:
        print(f"{'solver':<{_NAME_WIDTH}} {solver['name']}: {spans_text(solver['versions'])}")

    files = inventory.get("other_settings")
    if files:
        print("made with other settings:")
        width = max(map(len, files))
        for pattern, keys in files.items():
            print(f"  {pattern:<{width}}  {listed(keys) or 'another input or version of volfluid'}")


def _score_table(metrics: dict[str, Any]) -> Table:
    """Return a row for each method, with its main scores and those that it is tied with."""
    from volfluid.metrics.ranking import SCORES, number_text
    from volfluid.metrics.tables import columns, heading, shown_name, tied_labels

    keys = columns(metrics, brief=True)
    rows = metrics["methods"]
    has_ties = any(row["tied_with"] for row in rows.values())

    table = Table(heading(metrics), box=None, pad_edge=False)
    for key in keys:
        table.add_column(f"{SCORES[key].heading} {SCORES[key].arrow}", justify="right")
    if has_ties:
        table.add_column("tied with")

    for name, row in rows.items():
        cells = [shown_name(metrics, name)]
        cells += ["-" if row.get(key) is None else number_text(row[key]) for key in keys]
        if has_ties:
            cells.append(", ".join(tied_labels(metrics, name)))
        table.add_row(*map(Text, cells))
    return table


def _reference_line(metrics: dict[str, Any]) -> str:
    from volfluid.metrics.tables import frames_text, shown_name

    name = shown_name(metrics, metrics["reference"])
    line = f"reference: {name} on frames {frames_text(metrics['frames'])}"
    if metrics["noise_floor"] is not None:
        line += f", with a noise floor of {metrics['noise_floor']:.3f} liquid FLIP"
    return line


def _meshes_line(meshes: dict[str, Any]) -> str:
    closed = "watertight" if meshes["watertight"] else "NOT watertight"
    line = f"meshes: {closed}, {meshes['triangles'] or 0:,.0f} triangles"
    if meshes["volume_ratio"] is not None:
        line += f", volume ratio {meshes['volume_ratio']:.3f}"
    return line


def print_scores(metrics: dict[str, Any]) -> None:
    """Print the content of metrics.json as a table, and a few lines under it."""
    from volfluid.metrics.ranking import verdict

    console = Console(width=_UNWRAPPED, markup=False, emoji=False, highlight=False)
    console.print(_score_table(metrics))
    print(verdict(metrics))
    print(_reference_line(metrics))
    print(_meshes_line(metrics["meshes"]))
