import re

import numpy as np
import PIL.Image
import pytest
from report.results import bulk_result, small_bins, view_of

from karyoflow.report.bulk.figures import tumour_figure
from karyoflow.report.common.charts import round_ticks
from karyoflow.report.common.colours import COPY_NUMBER, to_rgb
from karyoflow.report.common.drawing import DPI, Box, Drawing, Image, Text
from karyoflow.report.common.figures import save_figure
from karyoflow.report.common.genome import Genome, Windows
from karyoflow.report.common.tree import Band, band_edges, cells_down, margin_width


def test_the_heatmap_file_has_each_clones_copy_numbers_in_its_band(cells):
    result, folder = cells
    view, pixels = view_of(result), np.asarray(PIL.Image.open(folder / "heatmap.png"))
    edges, left = 18 + band_edges(view.bands, 230), margin_width(view.bands)
    x = left + view.genome.middle / view.genome.span[1] * (506 - left)
    for band, y in zip(view.bands, (edges[1:] + edges[:-1]) / 2, strict=True):
        expected = to_rgb(COPY_NUMBER)[result.clone_profiles[band.clone].clip(max=11)]
        seen = pixels[round(y * DPI / 72), (x * DPI / 72).astype(int)]
        assert (seen == expected).all(axis=1).mean() > 0.8  # the rest: the cell's own events, and borders


def test_each_tumour_has_a_png_with_a_safe_name_and_a_page_of_the_pdf(bulk):
    result, folder = bulk
    names = [path.name for path in (folder / "figures/tumours").iterdir()]
    assert len(names) == len(result.tumours)
    assert all(re.fullmatch(r"\d{3}_[\w.-]+\.png", name, re.ASCII) for name in names)
    assert f"/Count {len(names)}".encode() in (folder / "figures/tumours.pdf").read_bytes()


def test_a_figure_is_the_same_bytes_each_time_and_embeds_its_font(tmp_path):
    drawing = Drawing(
        100, 50, [Text(5, 5, "$\\broken$"), Image(np.eye(2, dtype=np.uint8), COPY_NUMBER, Box(0, 9, 40, 40))]
    )
    for name in "ab":
        save_figure(drawing, tmp_path / f"{name}.png", tmp_path / f"{name}.pdf")
    for suffix in ("png", "pdf"):
        assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()
    assert b"/FontFile2" in (tmp_path / "a.pdf").read_bytes()


def test_a_rare_clone_stays_visible():
    bands = [Band("common", "", np.arange(20_000)), Band("rare", "", np.array([20_000]))]
    assert (cells_down(bands, band_edges(bands, 250), 400) == 20_000).sum() >= 10


@pytest.mark.parametrize("limit", [1, 7, 100, 1000])
def test_windows_average_the_known_values_within_chromosomes(limit):
    bins, rng = small_bins(), np.random.default_rng(limit)
    values = np.where(rng.random(len(bins)) < 0.3, np.nan, rng.random(len(bins)))
    windows = Windows(Genome(bins), limit)
    parts = [
        values[rows][at : at + windows.size]
        for rows in bins.chrom_rows.values()
        for at in range(0, rows.stop - rows.start, windows.size)
    ]
    plain = [np.nanmean(part) if np.isfinite(part).any() else np.nan for part in parts]
    np.testing.assert_allclose(windows.pool(values[None])[0], plain, rtol=1e-6)
    assert len(plain) <= limit + len(bins.chrom_rows)


def test_ticks_are_few_round_and_in_range():
    rng = np.random.default_rng(0)
    for low, span in zip(rng.normal(0, 3, 200), rng.lognormal(0, 3, 200), strict=True):
        ticks = round_ticks(low, low + span)
        assert 1 <= len(ticks) <= 6
        assert all(low - 1e-6 <= tick <= low + span + 1e-6 for tick in ticks)
    assert list(round_ticks(0, 0.35).values()) == ["0", "0.1", "0.2", "0.3"]


def test_a_segment_beyond_the_axis_is_labelled_with_its_value():
    result = bulk_result()
    result.segments.value[[0, 2]] = 3.7, -4.2
    texts = [mark.text for mark in tumour_figure(result, Genome(result.bins), 0).marks if isinstance(mark, Text)]
    assert [text for text in texts if text[:1] in ("↑", "↓")] == ["↓\N{MINUS SIGN}4.2", "↑3.7"]


def test_a_label_in_any_script_is_drawn_where_it_is_put(tmp_path):
    for label, shows in {"HH": True, "ΩЖ": True, "$x": True, " ": False}.items():
        save_figure(Drawing(100, 50, [Text(50, 25, label, anchor="middle")]), tmp_path / "a.png", tmp_path / "a.pdf")
        ink = np.argwhere(np.array(PIL.Image.open(tmp_path / "a.png").convert("L")) < 128) * 72 / DPI
        assert bool(len(ink)) == shows
        assert not shows or np.allclose(ink.mean(axis=0), [25, 50], atol=1.5)
