"""A small line chart in Braille dots."""

from collections.abc import Mapping, Sequence

import numpy as np
from rich.text import Text

from nntrain.core.wording import spell_number

_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


def line_chart(series: Mapping[str, Sequence[float]], span: int, width: int, height: int) -> Text:
    """`series` maps a style to values for 1, 2, ... `span`. Positive ones get a log scale."""
    values = np.concatenate([np.asarray(own, float) for own in series.values()])
    low, high = values.min(), values.max()
    warp = np.log if low > 0 else np.asarray
    labels = {0: spell_number(high), height - 1: spell_number(low)}
    margin = max(map(len, labels.values()))
    width = max(width - margin - 2, 2)
    cells = np.zeros((height, width), int)
    styles = np.full((height, width), "", object)
    for style, own in series.items():
        at = np.linspace(0, len(own) - 1, 8 * width)
        level = np.interp(at, np.arange(len(own)), warp(own))
        x = np.round(at / max(span - 1, 1) * (2 * width - 1)).astype(int)
        y = (warp(high) - level) / ((warp(high) - warp(low)) or 1) * (4 * height - 1)
        y = np.round(y).astype(int)
        np.bitwise_or.at(cells, (y // 4, x // 2), _DOTS[y % 4, x % 2])
        styles[y // 4, x // 2] = style
    lines = []
    for row in range(height):
        line = Text.assemble((f"{labels.get(row, ''):>{margin}} │", "dim"))
        line.append("".join(chr(0x2800 + cell) if cell else " " for cell in cells[row].tolist()))
        edges = [0, *np.flatnonzero(styles[row, 1:] != styles[row, :-1]) + 1, width]
        for start, stop in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            line.stylize(styles[row, start], margin + 2 + int(start), margin + 2 + int(stop))
        lines.append(line)
    axis = f"{'epoch':^{max(width - 1 - len(str(span)), 0)}}"
    lines.append(Text(f"{'':>{margin}} └1{axis}{span}", "dim"))
    return Text("\n", no_wrap=True).join(lines)
