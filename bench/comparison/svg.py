"""The shapes that the manual's plots are made of."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from html import escape

COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#555555",
    "#882255",
    "#332288",
    "#999933",
)


def logarithmic(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: round(start + (end - start) * math.log(value / low, high / low), 1)


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def path(points: list[tuple[float, float]], colour: str, width: float) -> str:
    steps = " ".join(f"{x},{y}" for x, y in points)
    return f'<polyline points="{steps}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def document(width: int, height: int, shapes: list[str]) -> str:
    font = 'font-family="sans-serif" font-size="12"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {font}>'
    return "\n".join(
        [start, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"]
    )


@dataclass(frozen=True)
class Axis:
    """It runs from the first tick to the last."""

    title: str
    ticks: list[float]
    is_logarithmic: bool = False

    def scale(self, start: float, end: float) -> Callable[[float], float]:
        low, high = self.ticks[0], self.ticks[-1]
        if self.is_logarithmic:
            return logarithmic(low, high, start, end)
        return lambda value: round(start + (end - start) * (value - low) / (high - low), 1)


def chart(title: str, x: Axis, y: Axis, lines: dict[str, dict[float, float]]) -> str:
    """One panel, with its legend on the right."""
    left, right, top, bottom = 56, 560, 56, 300
    x_of, y_of = x.scale(left, right), y.scale(bottom, top)
    shapes = [text(left, 20, title, weight="bold"), text(left, top - 12, y.title)]
    shapes.append(text((left + right) / 2, bottom + 36, x.title, "middle"))
    shapes += [text(x_of(tick), bottom + 16, f"{tick:,g}", "middle") for tick in x.ticks]
    for tick in y.ticks:
        shapes.append(path([(left, y_of(tick)), (right, y_of(tick))], "#ddd", 1))
        shapes.append(text(left - 6, y_of(tick) + 4, f"{tick:g}", "end"))
    for index, (label, points) in enumerate(lines.items()):
        colour, row = COLOURS[index % len(COLOURS)], top + 18 * index
        shapes.append(path([(x_of(a), y_of(b)) for a, b in points.items()], colour, 2))
        shapes.append(path([(right + 20, row), (right + 38, row)], colour, 3))
        shapes.append(text(right + 44, row + 4, label))
    return document(right + 240, bottom + 48, shapes)
