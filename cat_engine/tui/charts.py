"""Scores drawn in characters. Shape carries the meaning, so they read without colour."""

import numpy as np
from rich.text import Text

ACCENT = "#3584e4"
"""Legible on both black and white."""
_BRAILLE = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])


def gauge(percentiles: tuple[int, int, int], width: int) -> Text:
    """The line from percentile 1 to 99, with the interval thick and the score a dot."""
    low, middle, high = (round((p - 1) / 98 * (width - 6)) for p in percentiles)
    return Text.assemble(
        ("1 " + "─" * low, "dim"),
        ("━" * (middle - low) + "●" + "━" * (high - middle), ACCENT),
        ("─" * (width - 6 - high) + " 99", "dim"),
    )


def settling(path: tuple[float, ...], width: int, height: int) -> Text:
    """The estimate after each answer, as a line of braille dots with its axes."""
    columns, rows = width - 5, height - 1
    low, high = np.floor(min(path) * 2) / 2, np.ceil(max(path) * 2) / 2
    high = max(high, low + 1)
    along = np.linspace(0, 1, 40 * columns)
    theta = np.interp(along, np.linspace(0, 1, len(path)), path)
    dots = np.zeros((4 * rows, 2 * columns), bool)
    down = (high - theta) / (high - low) * (4 * rows - 1)
    dots[down.round().astype(int), (along * (2 * columns - 1)).round().astype(int)] = True
    cells = np.einsum("rycx,yx->rc", dots.reshape(rows, 4, columns, 2), _BRAILLE)
    labels = {0: f"{high:+z.1f}", rows - 1: f"{low:+z.1f}"}
    chart = Text(no_wrap=True)
    for row, line in enumerate(cells):
        chart.append(f"{labels.get(row, ''):>4}{'┤' if row in labels else '│'}", "dim")
        chart.append("".join(chr(0x2800 + cell) if cell else " " for cell in line) + "\n", ACCENT)
    return chart.append("    └" + " score as you went ".center(columns, "─"), "dim")


def bar(done: int, total: int, width: int) -> Text:
    filled = round(width * done / total)
    return Text.assemble(("━" * filled, ACCENT), ("─" * (width - filled), "dim"))
