"""Draws each query's time over DuckDB's as a dot on a logarithmic scale."""

import math
import statistics
from collections.abc import Mapping
from html import escape

_TICKS = (0.03, 0.1, 0.3, 1, 3, 10)
_LEFT, _WIDTH, _ROW = 250, 520, 30


def _x(ratio: float) -> float:
    least, greatest = _TICKS[0], _TICKS[-1]
    share = math.log(min(max(ratio, least), greatest) / least) / math.log(greatest / least)
    return round(_LEFT + _WIDTH * share, 1)


def _text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def _row(y: int, title: str, ratios: Mapping[str, float]) -> list[str]:
    mean = statistics.geometric_mean(ratios.values())
    dots = [
        f'<circle cx="{_x(ratio)}" cy="{y}" r="4" fill="{"#c2410c" if ratio > 1 else "#0369a1"}"'
        f' opacity=".55"><title>{escape(name)}: {ratio:.2f}</title></circle>'
        for name, ratio in ratios.items()
    ]
    return [
        _text(_LEFT - 15, y + 4, "end", title),
        *dots,
        f'<path d="M{_x(mean)} {y - 10}v20" stroke="#111" stroke-width="2.5"/>',
        _text(_LEFT + _WIDTH + 20, y + 4, "start", f"{mean:.2f}"),
    ]


def chart(cases: Mapping[str, Mapping[str, float]]) -> str:
    """An SVG image with a row for each case."""
    bottom = 35 + _ROW * len(cases)
    heading = "Headrace's time over DuckDB's: a dot for each query, a bar at the geometric mean"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_LEFT + _WIDTH + 70} {bottom + 30}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(_LEFT + _WIDTH / 2, 20, "middle", heading),
    ]
    for tick in _TICKS:
        stroke = "#555" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{_x(tick)} 32V{bottom}" stroke="{stroke}"/>')
        parts.append(_text(_x(tick), bottom + 18, "middle", f"{tick:g}"))
    for row, (title, ratios) in enumerate(cases.items()):
        parts += _row(50 + _ROW * row, title, ratios)
    return "\n".join([*parts, "</svg>\n"])
