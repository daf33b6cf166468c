"""The report, figures and exports of `cells`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from karyoflow.cells.result import CellResult
from karyoflow.formats.alignments.logs import Aligned
from karyoflow.formats.cell_info import CellInfo
from karyoflow.formats.output import write_table
from karyoflow.formats.results.exports import write_multiqc
from karyoflow.formats.tracks.landmarks import Landmarks, landmarks
from karyoflow.numerics.parallel import in_background
from karyoflow.numerics.tree import preorder
from karyoflow.report.cells import charts, haplotypes, tables, words
from karyoflow.report.cells.branches import Branch, describe_branches, event_columns
from karyoflow.report.cells.exports import MEDICC2_MAX_CELLS, write_exports
from karyoflow.report.cells.figures import heatmap_figure, profiles_figure
from karyoflow.report.cells.payload import fill_payload
from karyoflow.report.cells.trees import samples_figure, tree_figure
from karyoflow.report.cells.view import CellView, ResultView
from karyoflow.report.common.alignment import add_alignment
from karyoflow.report.common.colours import COPY_NUMBER_KEY, HAPLOTYPE_KEY
from karyoflow.report.common.page import Payload, attention, write_page

_TITLES = {
    "cells": "Cells",
    "passed": "Passed",
    "normal": "Normal cells",
    "clones": "Tumour clones",
    "ploidy": "Tumour ploidy",
    "median_reads": "Median reads",
}


def write_cells_report(
    result: CellResult,
    folder: Path,
    sample: str,
    notes: Sequence[str],
    marks: Landmarks | None = None,
    info: CellInfo | None = None,
    study: str = "",
    analysis: str = "cells",
    aligned: Sequence[Aligned] = (),
    threads: int = 1,
) -> dict[str, Any]:
    """Write report.html, the figures, the exports and the derived tables. Returns the headline figures.

    `study` is the address of the study's index. `analysis` is `patients` for several samples called together.
    """
    view = CellView(result, info or CellInfo.blank(result.cells), marks or landmarks(result.bins), threads)
    summary, branches = _summarise(view), describe_branches(view)
    fractions, regions = haplotypes.allele_fractions(view), haplotypes.name_regions(view)
    payload = Payload()
    alignment = add_alignment(payload, aligned)
    with in_background(lambda: write_exports(view, folder / "exports"), threads):
        _write_tables(view, regions, folder)
        _write_figures(view, branches, fractions, folder)
        shown = fill_payload(payload, view, fractions)
    write_multiqc(folder / "exports", analysis, {sample: summary}, _TITLES)
    write_page(  # last, as it links to the files that it finds
        folder / "report.html",
        "cells.html",
        payload,
        alignment=alignment,
        shown=shown,
        sample=sample,
        study=study,
        build=view.places.build,
        findings=words.findings(view) + haplotypes.findings(view, regions),
        attention=attention(words.concerns(view), notes),
        result=result,
        view=view,
        order=preorder(result.clones.parent).tolist(),
        root=branches[0],
        regions=regions,
        fractions=fractions,
        samples=samples_figure(view) if len(view.info.samples) > 1 else None,
        keys={"total": COPY_NUMBER_KEY, "haplotypes": HAPLOTYPE_KEY},
        charts=charts.quality_charts(view),
        ploidy_fits=charts.ploidy_charts(view),
        medicc2_cells=MEDICC2_MAX_CELLS if summary["passed"] > MEDICC2_MAX_CELLS else None,
    )
    return summary


def _summarise(view: ResultView) -> dict[str, Any]:
    result = view.result
    tumour = result.passed & ~result.is_normal
    return {
        "cells": len(result.cells),
        "passed": int(result.passed.sum()),
        "normal": int((result.passed & result.is_normal).sum()),
        "clones": len(view.tumour_clones),
        "ploidy": round(float(np.median(result.ploidy[tumour])), 3) if tumour.any() else None,
        "median_reads": int(np.median(result.reads)),
        "genome_build": view.places.build or None,
    }


def _write_tables(view: ResultView, regions: list[haplotypes.NamedRegion], folder: Path) -> None:
    write_table(folder / "events.tsv", event_columns(view))
    tables.write_cell_tree(view, folder / "cell_tree.nwk")
    if len(view.info.samples) > 1:
        tables.write_clones_by_sample(view, folder / "clones_by_sample.tsv")
    if view.result.copy_a is not None:
        write_table(folder / "haplotype_regions.tsv", haplotypes.region_columns(regions))
    if view.landmarks.genes is not None:
        tables.write_gene_tables(view, view.landmarks.genes, folder)


def _write_figures(
    view: ResultView, branches: list[Branch], fractions: Mapping[int, haplotypes.Fractions], folder: Path
) -> None:
    from karyoflow.report.common.figures import save_figure  # matplotlib loads while the exports are written

    save_figure(heatmap_figure(view), folder / "heatmap.png", folder / "figures/heatmap.pdf")
    drawings = {
        "clone_profiles": profiles_figure(view, fractions),
        "tree": tree_figure(view, branches),
        "cell_tree": heatmap_figure(view, cell_tree=True),
    }
    if view.result.copy_a is not None:
        drawings["haplotypes"] = heatmap_figure(view, haplotypes=True)
    if len(view.info.samples) > 1:
        drawings["clones_by_sample"] = samples_figure(view)
    for name, drawing in drawings.items():
        save_figure(drawing, folder / f"figures/{name}.png", folder / f"figures/{name}.pdf")
