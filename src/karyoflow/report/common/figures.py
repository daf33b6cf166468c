"""Drawings as PNG and PDF files.

Marks go straight to matplotlib's renderers. Its axes, ticks and image resampling would cost several times as much.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from pathlib import Path

import matplotlib
import numpy as np
import PIL.Image
from matplotlib.artist import Artist
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.path import Path as Outline
from matplotlib.transforms import Affine2D, Bbox

from karyoflow.model import Array
from karyoflow.report.common.colours import to_rgb
from karyoflow.report.common.drawing import DPI, Boxes, Dots, Drawing, Image, Lines, Text
from karyoflow.report.common.lettering import draw_text

_SETTINGS = {"pdf.fonttype": 42, "pdf.compression": 3}  # journals ask for TrueType, which stays editable


def to_figure(drawing: Drawing, kind: type[Figure] = Figure) -> Figure:
    figure = kind((drawing.width / 72, drawing.height / 72), DPI)
    figure.add_artist(_Marks(drawing))
    return figure


def save_figure(drawing: Drawing, png: Path, pdf: Path) -> None:
    save_pages([(drawing, png)], pdf)


def save_pages(pages: Iterable[tuple[Drawing, Path]], pdf: Path) -> None:
    """Each drawing as a PNG file of its own, and all as the pages of one PDF."""
    pdf.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(), matplotlib.rc_context(matplotlib.rcParamsDefault | _SETTINGS):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        with PdfPages(pdf, metadata={"CreationDate": None}) as document:
            for drawing, png in pages:
                figure = to_figure(drawing)
                _save_png(figure, png)
                document.savefig(figure)
                figure.clear()  # it refers to itself, so its marks would wait for the garbage collector


def _save_png(figure: Figure, path: Path) -> None:
    renderer = RendererAgg(*figure.canvas.get_width_height(), DPI)  # a canvas would keep its pixels with the figure
    figure.draw(renderer)
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB").save(path, dpi=(DPI, DPI), compress_level=1)


def _outline(points: Array) -> Outline:
    codes = np.full(points.shape[:2], Outline.LINETO)
    codes[:, :1] = Outline.MOVETO
    return Outline(points.reshape(-1, 2), codes.ravel())


class _Marks(Artist):
    def __init__(self, drawing: Drawing) -> None:
        super().__init__()
        self._drawing = drawing

    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        """The whole figure, so that saving with bbox_inches="tight" keeps all of it."""
        return Bbox(self.figure.bbox.get_points())

    def draw(self, renderer: RendererBase) -> None:
        scale = self.figure.dpi / 72
        place = Affine2D().scale(scale, -scale).translate(0, self.figure.bbox.height)
        for mark in self._drawing.marks:
            style = renderer.new_gc()
            style.set_linewidth(0)
            match mark:
                case Text() if mark.text:
                    draw_text(renderer, style, place, mark)
                case Lines() if mark.points.size:
                    style.set_foreground(to_rgba(mark.colour, mark.opacity))
                    style.set_linewidth(mark.width)
                    renderer.draw_path(style, _outline(mark.points), place)
                case Boxes() if mark.corners.size:
                    rings = mark.corners[:, [[0, 1], [2, 1], [2, 3], [0, 3], [0, 1]]]
                    renderer.draw_path(style, _outline(rings), place, to_rgba(mark.colour))
                case Dots() if mark.points.size:
                    dot, size = Outline.unit_circle(), Affine2D().scale(mark.radius * scale)
                    renderer.draw_markers(style, dot, size, Outline(mark.points), place, to_rgba(mark.colour))
                case Image():
                    _draw_image(renderer, style, place, mark)
            style.restore()


def _draw_image(renderer: RendererBase, style: GraphicsContextBase, place: Affine2D, mark: Image) -> None:
    (left, top), (right, bottom) = place.transform(np.reshape(mark.box, (2, 2)))
    picture = PIL.Image.fromarray(mark.pixels)
    picture.putpalette(to_rgb(mark.palette).tobytes())
    rows, columns = max(1, round(top - bottom)), max(1, round(right - left))
    if renderer.option_scale_image():
        rows, columns = mark.box.pixels
    # A PDF holds its images until it is closed, so they stay small, unless viewers would blur them.
    if not renderer.option_scale_image() or picture.height < rows // 2:
        picture = picture.resize((columns, rows), PIL.Image.Resampling.NEAREST)
    pixels = np.array(picture.convert("RGBA"))[::-1]
    if renderer.option_scale_image():
        renderer.draw_image(style, left, bottom, pixels, Affine2D().scale(right - left, top - bottom))
    else:
        renderer.draw_image(style, round(left), round(bottom), pixels)
