"""Draws the cells of `tmux capture-pane -e`, in true colour, as a PNG."""

from __future__ import annotations

import html
import re
import subprocess
import tempfile
from pathlib import Path

WIDTH, HEIGHT, MARGIN = 9, 18, 10
FLAGS = {1: "font-weight:bold", 3: "font-style:italic", 4: "text-decoration:underline"}
ENDS = {22: 1, 23: 3, 24: 4, 27: 7, 39: 38, 49: 48}


def apply(style: dict[int, str], parameters: str) -> None:
    """Updates the attributes, which are keyed by the SGR code that sets them."""
    codes = [int(code.split(":")[0] or 0) for code in parameters.split(";")]
    while codes:
        code = codes.pop(0)
        if code == 0:
            style.clear()
        elif code in (38, 48, 58):
            style[code], codes = "rgb({},{},{})".format(*codes[1:4]), codes[4:]
        elif code in ENDS:
            style.pop(ENDS[code], None)
        else:
            style[code] = ""


def page(capture: str, ink: str, paper: str) -> str:
    style: dict[int, str] = {}
    cells = []
    for row, line in enumerate(capture.splitlines()):
        column = 0
        for parameters, char in re.findall(r"\x1b\[([\d;:]*)m|(.)", line):
            if not char:
                apply(style, parameters)
                continue
            front, back = style.get(38, ink), style.get(48, paper)
            if 7 in style:
                front, back = back, front
            css = [f"left:{MARGIN + column * WIDTH}px", f"top:{MARGIN + row * HEIGHT}px"]
            css += [f"color:{front}", f"background:{back}"]
            css += [FLAGS[code] for code in style if code in FLAGS]
            cells.append(f'<span style="{";".join(css)}">{html.escape(char)}</span>')
            column += 1
    return (
        f'<meta charset="utf-8"><style>body{{background:{paper}}}'
        f"span{{position:absolute;white-space:pre;width:{WIDTH}px;height:{HEIGHT}px;"
        f"font:15px/{HEIGHT}px 'DejaVu Sans Mono'}}</style>{''.join(cells)}"
    )


def save(capture: str, size: tuple[int, int], colours: tuple[str, str], target: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "screen.html")
        source.write_text(page(capture, *colours))
        window = f"{size[0] * WIDTH + 2 * MARGIN},{size[1] * HEIGHT + 2 * MARGIN}"
        # Chromium's sandbox refuses root, and the page has no script.
        options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--disable-lcd-text"]
        options += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        options += [f"--user-data-dir={folder}", f"--window-size={window}"]
        command = ["chromium", *options, f"--screenshot={target.resolve()}", source.as_uri()]
        subprocess.run(command, check=True, capture_output=True)
