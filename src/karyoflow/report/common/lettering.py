"""Text in PNG and PDF figures, where it would otherwise take most of their time."""

from __future__ import annotations

import atexit
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
import numpy as np
from fontTools.subset import Options, Subsetter
from fontTools.ttLib import TTFont
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path as Outline
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from karyoflow.report.common.drawing import Text

_WHOLE_FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
_COMMON = {*map(chr, range(0x20, 0x100)), *"↑↓→…≥≤\N{MINUS SIGN}\N{EN DASH}"}
_ANCHOR_SHARE = {"start": 0, "middle": 0.5, "end": 1}
_MIDDLE_TO_BASELINE = 0.35  # of the font size


def draw_text(renderer: RendererBase, style: GraphicsContextBase, place: Affine2D, mark: Text) -> None:
    """`place` takes the drawing's points to the renderer's."""
    back = _ANCHOR_SHARE[mark.anchor]
    back = back and back * _width(mark.text, mark.size)
    down = _MIDDLE_TO_BASELINE * mark.size
    x, y = place.transform((mark.x + down, mark.y + back) if mark.upright else (mark.x - back, mark.y + down))
    angle = 90 * mark.upright
    if isinstance(renderer, RendererAgg):  # labels recur, and filling a kept outline is quicker than setting it anew
        style.set_snap(False)
        there = Affine2D().scale(renderer.points_to_pixels(1)).rotate_deg(angle).translate(x, y)
        renderer.draw_path(style, _outline(mark.text, mark.size), there, to_rgba(mark.colour))
        return
    style.set_foreground(mark.colour)
    y = renderer.get_canvas_width_height()[1] - y if renderer.flipy() else y
    renderer.draw_text(style, x, y, mark.text, _font_for(mark.text, mark.size), angle)


@lru_cache(4096)
def _outline(text: str, size: float) -> Outline:
    points, codes = text_to_path.get_text_path(_font_for(text, size), text, ismath=False)
    return Outline(np.reshape(points, (-1, 2)) * size / text_to_path.FONT_SCALE, codes)


@lru_cache(4096)
def _width(text: str, size: float) -> float:
    return text_to_path.get_text_width_height_descent(text, _font_for(text, size), ismath=False)[0]


def _font_for(text: str, size: float) -> FontProperties:
    return _font(_small_font() if _COMMON.issuperset(text) else _WHOLE_FONT, size)


@cache
def _font(file: Path, size: float) -> FontProperties:
    return FontProperties(fname=file, size=size)


@cache
def _small_font() -> Path:
    """A copy with the common letters alone, since each PDF goes through its font for the letters to embed."""
    folder = TemporaryDirectory()
    atexit.register(folder.cleanup)
    unwanted = ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]  # ligatures, mathematics and the font editor's dates
    cutter = Subsetter(Options(drop_tables=unwanted, legacy_kern=True, glyph_names=True, name_IDs=["*"]))
    cutter.populate(text="".join(_COMMON))
    file = Path(folder.name, _WHOLE_FONT.name)
    with TTFont(_WHOLE_FONT, recalcTimestamp=False) as font:
        cutter.subset(font)
        font.save(file)
    return file
