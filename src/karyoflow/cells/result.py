"""What calling a sample's cells yields: everything that the tables, the report and the exports show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from karyoflow.cells.alleles.result import AlleleResult
from karyoflow.model import Array, Bins, Clones, CountMatrix

PASS, LOW_READS, NOISY, DOUBLET, REPLICATING = "pass", "low_reads", "noisy", "doublet", "replicating"
UNCALLED = -1  # copy number of a cell with too few reads


def ploidy_weights(bins: Bins) -> Array:
    """(bins,) shares of the autosomes' length. As in segments, a bin reaches over any that the input leaves out."""
    followed = np.r_[bins.chrom[1:] == bins.chrom[:-1], False]
    length = np.where(followed, np.roll(bins.start, -1), bins.end) - bins.start
    if bins.autosomal.any():
        length = length * bins.autosomal
    return length / length.sum()


@dataclass(frozen=True)
class Depth:
    """Expected reads of one copy: exp(coefficients[cell] @ basis[:, bin]) * bias[bin]."""

    coefficients: Array  # (cells, terms): library size, GC curve, then any shared noise patterns
    basis: Array  # (terms, bins)
    bias: Array  # (libraries, bins) what a library's cells share: width, mappability and the rest; NaN if masked
    library: Array | None = None  # (cells,) each cell's row of `bias`, if it has several

    def per_copy(self, cells: Array | slice) -> Array:
        """(cells, bins) float32."""
        bias = self.bias if self.library is None else self.bias[self.library[cells]]
        return (np.exp(self.coefficients[cells] @ self.basis) * bias).astype(np.float32, copy=False)


@dataclass(frozen=True)
class PloidyFit:
    """How one clone's ploidy was chosen."""

    ploidy: float
    runner_up: float  # NaN if there is none
    confidence: float  # posterior probability of `ploidy`
    basis: str  # fitted; declared by the user; assumed, for a flat genome; ambiguous, if its double fits as well
    grid: Array  # (points,) the ploidies tried
    score: Array  # (points,) log posterior, 0 at its peak


@dataclass(frozen=True, repr=False)
class CellResult:
    """Per-cell arrays have a row for every input cell; numbers are NaN where they do not apply."""

    matrix: CountMatrix
    used: Array  # (bins,) False where masked
    depth: Depth
    copy_number: Array  # (cells, bins) int16, masked bins filled in; UNCALLED throughout for low_reads cells
    status: Array  # (cells,) str objects, PASS or why not
    reads: Array  # (cells,)
    noise: Array  # (cells,) coefficient of variation of a bin, beyond that of counting
    ploidy: Array  # (cells,)
    ploidy_runner_up: Array  # (cells,)
    ploidy_confidence: Array  # (cells,)
    ploidy_basis: Array  # (cells,) str objects, as in PloidyFit; "" if uncalled
    is_normal: Array  # (cells,) bool
    clones: Clones  # only passing cells have a clone; the root is the diploid genome
    clone_probability: Array  # (cells,)
    clone_profiles: Array  # (clones, bins) int16, ancestors included
    clone_ploidy: list[PloidyFit | None]  # by clone; None for an ancestor
    latent: Array  # (dimensions, bins) the autoencoder's code; NaN in masked bins
    breakpoints: Array  # rows of `bins` at which CBS on the latent dimensions opens a segment, within chromosomes
    sex: str  # female, male, or unknown where there is no X
    bias_reference: str  # what the shared bias was measured on, in words
    library: Array  # (cells,) numbered from 0
    sex_chromosomes: Array  # (cells,) str objects such as XX, XY or X; "" if uncalled
    changed_share: Array  # (cells,) of the autosomes' length, that differs from a normal cell's
    clone_runner_up: Array  # (cells,) the next likeliest clone; -1 for none
    doublet_of: Array  # (cells, 2) the clones that a doublet blends; -1 for none
    status_log_odds: Array  # (cells,) of the status of a cell that is set aside, against passing
    min_reads: int  # the fewest with which a cell was called
    normal_profile: Array  # (bins,) int16 copy numbers of the germline
    alleles: AlleleResult | None = None

    def __repr__(self) -> str:
        passed, clones = self.passed.sum(), np.count_nonzero(self.clones.sizes)
        return f"CellResult({len(self.cells):,} cells, {passed:,} pass, {clones} clones, {len(self.bins):,} bins)"

    @property
    def copy_a(self) -> Array | None:
        """(cells, bins) int16 copies of one haplotype; None without alleles."""
        return self.alleles.copy_a if self.alleles else None

    @property
    def clone_copy_a(self) -> Array | None:
        return self.alleles.clone_copy_a if self.alleles else None

    @property
    def copy_b(self) -> Array | None:
        return None if self.copy_a is None else np.maximum(self.copy_number - self.copy_a, self.copy_a.clip(max=0))

    @property
    def clone_mean_copies(self) -> Array:
        """(clones,) the ploidy of each clone's profile."""
        return self.clone_profiles @ ploidy_weights(self.bins)

    @property
    def bins(self) -> Bins:
        return self.matrix.bins

    @property
    def cells(self) -> list[str]:
        return self.matrix.cells

    @property
    def passed(self) -> Array:
        return self.status == PASS

    def corrected(self, cells: Array | slice) -> Array:
        """(cells, bins) float32: reads on the scale of copy number, bias removed; NaN where masked or uncalled."""
        return np.divide(self.matrix.counts[cells], self.depth.per_copy(cells), dtype=np.float32)
