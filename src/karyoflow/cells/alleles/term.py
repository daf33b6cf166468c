"""The alleles' term of the joint model.

A profile is its total copy numbers and its copies of haplotype a. Every score is a log-likelihood against balance,
in nats, to be added to that of depth. Cells are given by their rows.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from karyoflow.cells.alleles.chain import STEPS
from karyoflow.cells.alleles.counts import AlleleCounts
from karyoflow.cells.alleles.evidence import (
    PROBE,
    bootstrap,
    discount,
    excess_scatter,
    fit_of,
    imbalance_of,
    in_steps,
    surest_imbalance,
    temper,
)
from karyoflow.cells.alleles.paths import split_totals, turns
from karyoflow.cells.alleles.phasing import Phaser
from karyoflow.cells.alleles.splits import propose_splits
from karyoflow.model import Array, Bins, Segments
from karyoflow.numerics.parallel import map_threads

Profile = tuple[Array, Array]  # totals and copies of a, each (bins,)

BREAKPOINT_COST = 4.0  # nats, of one haplotype. A copy-neutral event has four, and so is as rare as one of depth
_UNEVEN_STEPS = 70  # an imbalance, in hundredths, that only homozygosity gives
_NEARLY_ALL = 0.9  # of the normal cells; a few of those taken for normal are not
_MOST_CHANGED = 0.01  # of a normal cell's bins: germline variants and artefacts
_LONGEST_ARTEFACT = 1 / 300  # of the genome: 10 Mb of a human's
_MOST_HOMOZYGOUS = 0.3  # of a germline: a quarter in the child of siblings
_LEAST_PURITY = 0.55  # an imbalance of a half is 3 + 1 copies, called at half the ploidy
_PURITY_PRIOR = 500.0  # in reads: the weight of there being no dilution
_TURN_MEMORY = 1 / 300  # of the genome, over which a cell's side is remembered


class AlleleTerm:
    """Owns the phase, the kinds of site, the reference bias and the cells' overdispersion."""

    def __init__(self, counts: AlleleCounts, bins: Bins, threads: int = 1) -> None:
        self.haploid = bins.on_chrom("Y")  # (bins,) where the germline has one haplotype: add a man's X when known
        self.phaser = Phaser(counts, bins, threads)
        self._bins, self._threads = bins, threads
        self._evidence = bootstrap(self.phaser, bins.chrom_edges)
        self._probed = np.zeros(len(bins), dtype=bool)  # where the phase rests on supposing all cells uneven
        self._misleading = np.zeros(len(bins), dtype=bool)  # where the sites make even normal cells look uneven
        self._purity = 1.0  # the imbalance that reads show where a haplotype is lost
        self._rounds = 0

    def learn(self, members: Sequence[Array], totals: Sequence[Array] | Array) -> Array:
        """Phase again from groups of cells, and return each group's copies of a (groups, bins).

        The phase follows the imbalance that the groups show, not that which their totals allow, so a wrong ploidy
        does not hide the evidence against it.
        """
        imbalance = self._observed_imbalance(members)
        if self._rounds == 0:
            self.phaser.refit_sites(imbalance)
        self._learn_germline(members, np.asarray(totals), imbalance)
        self._probed = np.count_nonzero(imbalance, axis=0) <= 1
        for cells, own in zip(members, totals, strict=True):
            if len(cells) > 1 and (odd := np.flatnonzero(self._probed & (own % 2 == 1))).size:
                imbalance[np.ix_(cells, odd)] = in_steps(1 / own[odd])  # a small clone can phase what nothing else does
                self._probed[odd] = False
        supposed = np.where(self._probed, in_steps(np.array(PROBE)), imbalance)
        self._evidence = discount(self.phaser.signals(supposed, self._rounds == 0), imbalance, self._bins.chrom_edges)
        self._evidence.signal[:, self._misleading] = self._evidence.weight[:, self._misleading] = 0
        self._allow_for_purity(members, totals, imbalance)
        self._rounds += 1
        return self.decode_groups(members, totals)

    def decode_groups(self, members: Sequence[Array], totals: Sequence[Array] | Array) -> Array:
        """(groups, bins) copies of a. Each group may follow the larger one whose totals are nearest."""
        totals = np.asarray(totals)
        copy_a = np.zeros(totals.shape, dtype=np.int16)
        order = np.argsort([-len(cells) for cells in members], kind="stable")
        for rank, group in enumerate(order):
            found = [self.decode(members[group], totals[group])]
            if rank:
                nearest = order[np.count_nonzero(totals[order[:rank]] != totals[group], axis=1).argmin()]
                found.append(self.decode(members[group], totals[group], (totals[nearest], copy_a[nearest])))
            copy_a[group] = max(found, key=lambda pair: pair[1])[0]
        return copy_a

    def decode(self, cells: Array, totals: Array, guide: Profile | None = None) -> tuple[Array, float]:
        """One pool's copies of a, and their score less the cost of the breakpoints that the totals do not have.

        Breakpoints are counted from a relative's profile, or else from balance. Scores of disjoint pools add up.
        """
        signal, weight = self.pool(cells)
        copy_a, breakpoints = self._split(*temper(signal, weight), totals, guide)
        return copy_a, fit_of(imbalance_of(copy_a, totals), signal, weight) - BREAKPOINT_COST * breakpoints

    def total_scores(self, cells: Array, max_copies: int) -> Array:
        """(bins, max_copies + 1): a pool's score at each total, split as nearly as can be to the imbalance it shows."""
        signal, weight = temper(*self.pool(cells))
        totals = np.arange(max_copies + 1)
        share_a = (1 + self._evidence.pool_imbalance(cells)[:, None]) / 2
        level = imbalance_of(np.rint(share_a * totals), totals)
        return level * (signal[:, None] - level * weight[:, None] / 2) * ~self.haploid[:, None]

    def cell_scores(self, copy_a: Array, totals: Array, cells: Array | slice = slice(None)) -> Array:
        """(cells, profiles), given (profiles, bins) of each. A doublet's profile is the sum of two."""
        level = imbalance_of(np.asarray(copy_a), np.asarray(totals)) * ~(self._probed | self.haploid)
        return self._evidence.signal[cells] @ level.T - self._evidence.weight[cells] @ (level**2).T / 2

    def propose_splits(self, cells: Array) -> list[Array]:
        """Masks over `cells` of those that may be a clone of their own, with the likeliest first."""
        return propose_splits(self._evidence, cells)

    def call_cells(self, cell_totals: Array, group_of_cell: Array, copy_a: Array, totals: Array) -> Array:
        """(cells, bins) copies of a: the group's, with the cell's own events. A cell of no group has -1 for one."""

        def call(cell: int) -> Array:
            group = group_of_cell[cell]
            guide = (totals[group], copy_a[group]) if group >= 0 else None
            signal, weight = self._one_cell(cell)
            if guide is not None:
                shared = imbalance_of(guide[1], guide[0])
                wobble = excess_scatter(signal, weight * (cell_totals[cell] == guide[0]), shared)
                signal, weight = signal / np.float32(wobble), weight / np.float32(wobble)
            return self._split(signal, weight, cell_totals[cell], guide)[0]

        return np.array(map_threads(call, range(len(cell_totals)), self._threads))

    def edit_gain(self, cell: int, totals: Array, copy_a: Array) -> float:
        """What copy-neutral events of its own add to a cell's score under a profile, once they are paid for."""
        evidence = self._one_cell(cell)
        own, breakpoints = self._split(*evidence, totals, (totals, copy_a))
        edited, plain = (fit_of(imbalance_of(a, totals), *evidence) for a in (own, copy_a))
        return edited - BREAKPOINT_COST * breakpoints - plain

    def phased_reads(self) -> Array:
        """(2, cells, bins) float16 reads of a and of b, by how sure their phase is. One cell's may be negative."""
        reads = np.empty((2, *self._evidence.signal.shape), dtype=np.float16)
        for cell, (signal, weight) in enumerate(zip(self._evidence.signal, self._evidence.weight, strict=True)):
            reads[:, cell] = (np.array([weight + signal, weight - signal]) * ~self.haploid / 2).clip(-6e4, 6e4)
        return reads

    def pool(self, cells: Array) -> tuple[Array, Array]:
        """(bins,) signal and weight. A phase that is only probed would show a pool's imbalance only if it is large."""
        signal, weight = self._evidence.pool(cells)
        seen = min(2 * len(cells) / len(self._evidence.signal), 1) ** 2
        trust = np.where(self._probed, np.float32(seen), np.float32(1)) * ~self.haploid
        return signal * trust, weight * trust

    def _one_cell(self, cell: int) -> tuple[Array, Array]:
        trusted = ~(self._probed | self.haploid)
        return self._evidence.signal[cell] * trusted, self._evidence.weight[cell] * trusted

    def _split(self, signal: Array, weight: Array, totals: Array, guide: Profile | None) -> tuple[Array, float]:
        if guide is None:
            haplotypes = np.ones((2, len(totals)), dtype=np.int32)
        else:
            haplotypes = np.array([guide[1], guide[0] - guide[1]], dtype=np.int32)
        # A genome that has doubled since its guide is compared with the guide's double.
        haplotypes *= max(round(np.median(totals) / max(np.median(haplotypes.sum(axis=0)), 1) - 0.1), 1)
        edges = self._bins.chrom_edges
        return split_totals(signal, weight, edges, totals.astype(np.int32), haplotypes, self.haploid, BREAKPOINT_COST)

    def _allow_for_purity(self, members: Sequence[Array], totals: Sequence[Array] | Array, imbalance: Array) -> None:
        """Stray DNA, and errors of phase within blocks, dilute every imbalance. Lost haplotypes show by how much.

        No segment can show more imbalance than a lost haplotype would, which holds the estimate up where few are lost.
        """
        least = _LEAST_PURITY
        shown, weights = [np.ones(1)], [np.array([_PURITY_PRIOR])]
        for cells, own in zip(members, totals, strict=True):
            signal, weight = self._evidence.pool(cells)
            supposed = imbalance[cells].mean(axis=0)
            lost = (own <= 2) & (np.abs(supposed) > _LEAST_PURITY * STEPS) & (weight > 0) & ~self.haploid
            shown.append((signal * np.sign(supposed))[lost] / weight[lost])
            weights.append(temper(signal, weight)[1][lost])
            least = max(least, surest_imbalance(*temper(signal * np.sign(supposed), weight * ~self.haploid), own))
        usual = np.quantile(np.concatenate(shown), 0.5, weights=np.concatenate(weights), method="inverted_cdf")
        self._purity = float(min(max(usual, least), 1))
        self._evidence.signal[:] *= self._purity
        self._evidence.weight[:] *= self._purity**2

    def _learn_germline(self, members: Sequence[Array], totals: Array, imbalance: Array) -> None:
        """Put what normal cells share down to the sites, and take it out of `imbalance`.

        Over a short stretch, that is reads that map badly, as in the HLA genes. A long one is a real loss if the sites
        are known to be heterozygous, and otherwise a run of homozygosity.
        """
        normal, bins = self._normal_cells(members, totals, imbalance), self._bins
        shared = np.count_nonzero(imbalance[normal], axis=0) > _NEARLY_ALL * normal.sum()
        if self.phaser.finds_sites:
            sizes = np.array([len(cells) for cells in members])
            self.phaser.find_sites(normal, sizes @ (totals % 2 / np.maximum(totals, 1)) / sizes.sum())
            imbalance[np.ix_(normal, shared)] = 0
        runs = Segments.from_profiles(shared[None], bins)
        is_short = runs.stop - runs.first <= _LONGEST_ARTEFACT * len(bins)
        self._misleading |= np.repeat(runs.value & is_short, runs.stop - runs.first)
        imbalance[:, self._misleading] = 0

    def _normal_cells(self, members: Sequence[Array], totals: Sequence[Array] | Array, imbalance: Array) -> Array:
        """(cells,) those with two copies all over, and no more imbalance than a germline's homozygous runs explain."""
        flat = np.zeros(len(imbalance), dtype=bool)
        for cells, own in zip(members, totals, strict=True):
            flat[cells] = np.mean((own != 2) & self._bins.autosomal) < _MOST_CHANGED
        return flat & ((np.abs(imbalance) > _UNEVEN_STEPS).mean(axis=1) < _MOST_HOMOZYGOUS)

    def _observed_imbalance(self, members: Sequence[Array]) -> Array:
        """(cells, bins) in hundredths: each group's, with its cells' own departures, turned to keep their sides."""
        evidence = self._evidence
        guides = [np.zeros(len(self._bins), dtype=np.float32)] * len(evidence.signal)
        for cells in members:
            shared = evidence.pool_imbalance(cells)
            for cell in cells:
                guides[cell] = shared

        def observe(cell: int) -> Array:
            return in_steps(self._purity * evidence.cell_imbalance(cell, guides[cell]))

        imbalance = np.array(map_threads(observe, range(len(guides)), self._threads))
        for rows in self._bins.chrom_rows.values():
            by_bin = np.ascontiguousarray(imbalance[:, rows].T, dtype=np.float32)
            imbalance[:, rows] *= turns(by_bin, max(1 - 1 / (_TURN_MEMORY * len(self._bins)), 0.5)).astype(np.int8)
        return imbalance
