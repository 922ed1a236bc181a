"""Draws plait's speed against its peers', size by size, as SVG."""

import math

from .model import PEERS, size_name
from .results import Results
from .svg import COLOURS, document, logarithmic, path, text

PANEL_WIDTH, LEFT, RIGHT, TOP, BOTTOM, LEGEND_ROW = 400, 48, 20, 56, 270, 18
TICKS = (8, 1 << 10, 16 << 10, 1 << 20, 128 << 20)
PANELS = ("Allreduce", "Other collectives", "Send and receive")

Line = tuple[str, dict[int, float]]


def _panels(results: Results) -> dict[str, list[Line]]:
    panels: dict[str, dict[str, dict[int, float]]] = {title: {} for title in PANELS}
    for outcome in results.outcomes:
        case = outcome.case
        if outcome.skipped or case.network not in ("shm", "tcp") or len(case.sizes) < 2:
            continue
        collective, _, setting = case.title.partition(", up to ")[0].partition(", ")
        for ratio in case.ratios:
            if ratio.over not in PEERS:
                continue
            points = dict(zip(case.sizes, outcome.ratios(ratio), strict=True))
            if collective == "Allreduce":
                panel, label = PANELS[0], setting
            elif collective in ("Ping-pong", "Exchange"):
                panel, label = PANELS[2], f"{collective}, {setting.split(', ')[1]}"
            else:
                panel, label = PANELS[1], collective
            # Of two cases that differ only in their sizes, the one with more is drawn.
            label += f", against {ratio.over}"
            panels[panel][label] = max(points, panels[panel].get(label, {}), key=len)
    return {title: list(lines.items()) for title, lines in panels.items() if lines}


def _panel(title: str, lines: list[Line], offset: int) -> list[str]:
    sizes = [size for _, points in lines for size in points]
    ratios = [ratio for _, points in lines for ratio in points.values()]
    least = math.floor(math.log2(min(*ratios, 0.5)))
    most = math.ceil(math.log2(max(*ratios, 2)))
    left, right = offset + LEFT, offset + PANEL_WIDTH - RIGHT
    x_of = logarithmic(min(sizes), max(sizes), left, right)
    y_of = logarithmic(2.0**least, 2.0**most, BOTTOM, TOP)
    shapes = [text(left, TOP - 12, title, weight="bold")]
    for ratio in (2.0**power for power in range(least, most + 1)):
        y = y_of(ratio)
        shapes.append(path([(left, y), (right, y)], "#222" if ratio == 1 else "#ddd", 1))
        shapes.append(text(left - 6, y + 4, f"{ratio:g}x", "end"))
    ticks = (size for size in TICKS if min(sizes) <= size <= max(sizes))
    shapes += [text(x_of(size), BOTTOM + 16, size_name(size), "middle") for size in ticks]
    for index, (label, points) in enumerate(lines):
        colour, y = COLOURS[index % len(COLOURS)], BOTTOM + 40 + LEGEND_ROW * index
        shapes.append(path([(x_of(s), y_of(r)) for s, r in points.items()], colour, 2))
        shapes += [
            path([(left, y - 4), (left + 18, y - 4)], colour, 3),
            text(left + 24, y, label),
        ]
    return shapes


def draw(results: Results) -> str:
    """A panel for each kind of operation, on logarithmic axes."""
    panels = _panels(results)
    if not panels:
        raise ValueError("there is nothing to plot: no case has a peer and several sizes")
    width = PANEL_WIDTH * len(panels) + RIGHT
    height = BOTTOM + 56 + LEGEND_ROW * max(map(len, panels.values()))
    shapes = [
        text(LEFT, 20, "plait's speed over the other library's: above 1x, plait is faster"),
        text(LEFT, height - 8, f"Measured on {results.machine}"),
    ]
    for index, (title, lines) in enumerate(panels.items()):
        shapes += _panel(title, lines, PANEL_WIDTH * index)
    return document(width, height, shapes)
