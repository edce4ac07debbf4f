"""The README's chart: a dot for each job, on a line for each shape of data."""

import math
from collections.abc import Mapping
from html import escape

LABELS = {
    "text": "Text",
    "wide": "200 columns",
    "chats": "Nested chats",
    "images": "Images",
    "tokens": "Tokenizer",
    "small_files": "Many small files",
    "one_group": "One huge row group",
}
LEFT, WIDTH, TOP, STEP = 150, 520, 34, 28
TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
GREY, BLUE = "#777f88", "#3b82f6"  # They read on light and on dark pages.


def draw(speed_ups: Mapping[tuple[str, str], float]) -> str:
    """As SVG, on a logarithmic axis."""
    least, most = min(1, *speed_ups.values()) / 1.2, max(speed_ups.values()) * 1.2
    shapes = list(dict.fromkeys(shape for shape, _ in speed_ups))
    bottom = TOP + STEP * len(shapes)

    def x(factor: float) -> int:
        return round(LEFT + WIDTH * math.log(factor / least) / math.log(most / least))

    def y(shape: str) -> int:
        return TOP + STEP * shapes.index(shape) + STEP // 2

    parts = ['<text y="16" font-weight="bold">Times as fast as datasets. Each dot is one program, run on both</text>']
    for tick in (tick for tick in TICKS if least <= tick <= most):
        parts.append(f'<path d="M{x(tick)} {TOP}V{bottom}" stroke="{GREY}" opacity="{0.9 if tick == 1 else 0.25}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick}x</text>')
    for shape in shapes:
        parts.append(f'<text x="{LEFT - 10}" y="{y(shape) + 4}" text-anchor="end">{LABELS[shape]}</text>')
    for (shape, job), factor in speed_ups.items():
        dot = f'cx="{x(factor)}" cy="{y(shape)}" r="6" fill="{BLUE}" opacity="0.7"'
        parts.append(f"<circle {dot}><title>{escape(job)}: {factor:.1f}x</title></circle>")
    size = f'width="{LEFT + WIDTH + 20}" height="{bottom + 24}"'
    style = f'font-family="sans-serif" font-size="13" fill="{GREY}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"])
