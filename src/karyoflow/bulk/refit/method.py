"""The refit: Tangent and Pseudo-Tangent, made to keep the signal.

Projecting a tumour removes whatever part of its copy number happens to lie in the plane of the normals. So the
tumour is segmented, and the noise is fitted again to what the segments leave. That remainder is also the tumour's
pseudo-normal, which joins the plane of the other tumours.

Only as much of a segment is taken for copy number as its error warrants. The rest stays in the pseudo-normal, so that
the waves that the normals cannot explain are learnt from the other tumours.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from karyoflow.bulk.cohort import Cohort
from karyoflow.bulk.panel import Panel
from karyoflow.bulk.plane import Plane, fit_shares
from karyoflow.bulk.reference import Reference, pool_variance
from karyoflow.bulk.refit.masks import mask_without_normals
from karyoflow.bulk.refit.shared import narrowest_gap, shared_signal
from karyoflow.bulk.refit.steps import STRAY_SD, Steps, noise_share_of_strays
from karyoflow.bulk.refit.trends import find_trends, restore_levels, subtract_trends
from karyoflow.bulk.result import Denoised
from karyoflow.bulk.segment.levels import commonest_level, shrink_levels
from karyoflow.bulk.segment.segmentation import find_segments
from karyoflow.bulk.segment.track import Track
from karyoflow.bulk.tangent.pseudo import choose_donors, partition
from karyoflow.model import Array
from karyoflow.numerics.parallel import chunks, map_threads
from karyoflow.params.bulk import DenoiseParams
from karyoflow.progress import progress

MIN_ROUNDS, MAX_ROUNDS = 2, 8  # each leaves about a tenth of the signal that was missing before it
SETTLED = 0.01  # the mean change of the levels in a round, in log2, below which more rounds change nothing
FEW_STRAYS, SETTLED_WITH_STRAYS = 0.25, 0.0015  # while more of the strays than this are noise, rounds go on longer
FEW_NORMALS = 100  # the paper's noise levels off between 100 and 200
MIN_FOR_MEDIAN = 3  # patients
MEDIAN_TUMOURS = 50  # more would change their median little
OUTLIER_SD = 4.0  # residuals are cut back to this before noise is fitted to them


def refit(
    tumours: Cohort, male: Array, reference: Reference, panel: Panel | None, params: DenoiseParams, threads: int
) -> Denoised:
    subsets = partition(tumours.samples, params.partitions)
    few = panel is None or panel.used.sum() < FEW_NORMALS
    pseudo = len(subsets) > 1 and (params.pseudo_tangent == "on" or (params.pseudo_tangent == "auto" and few))
    fit = _Fit(
        tumours, male, reference if panel else mask_without_normals(reference), panel, params.noise_rank, threads
    )
    fit.start()
    if pseudo and len(partition(tumours.samples, MIN_FOR_MEDIAN)) == MIN_FOR_MEDIAN:
        fit.add_shared_noise()
    for done in progress(range(MAX_ROUNDS), "Refitting noise"):
        change = fit.subtract_segments()
        if pseudo:
            settled = SETTLED if fit.project_on_others(subsets) < FEW_STRAYS else SETTLED_WITH_STRAYS
        else:
            fit.project_on_normals()
            settled = SETTLED
        if done + 1 >= MIN_ROUNDS and change < settled:
            break
    fit.finish()
    method = "Pseudo-Tangent" if pseudo else "Tangent" if panel else "none"
    return Denoised(fit.work, fit.variance, fit.ranks, method, reference.male_shift, fit.usual_waves)


class _Fit:
    """`work` (tumours, markers) holds in turn the pseudo-normals, their projections, and at last the result."""

    def __init__(
        self, tumours: Cohort, male: Array, reference: Reference, panel: Panel | None, rank: int | None, threads: int
    ) -> None:
        self.tumours, self.male, self.reference = tumours, male, reference
        self.rank, self.threads = rank, threads
        self.markers, self.everyone = tumours.markers, range(len(male))
        self.panel = panel and replace(panel, reference=reference)
        self.weights = reference.weights
        self.gram = panel.gram if panel and np.array_equal(self.weights, panel.reference.weights) else None
        # With no normals, a genome without any bias stands in for one.
        self.flat = reference.flat
        self.used = panel.used if panel else np.ones(1, dtype=bool)
        self.usual_waves = panel.waves if panel else None
        self.trends = find_trends(reference, by_level=panel is not None)
        self.variance = reference.variance * reference.regional
        self.ranks = np.zeros(len(male), dtype=int)
        self.work = np.zeros((len(male), len(self.markers)), dtype=np.float32)
        self.steps = [Steps.flat(len(self.markers))] * len(male)

    def start(self) -> None:
        """The first estimate of each tumour's noise: Tangent's."""
        for tumour in self.everyone:
            self.work[tumour] = self.reference.tame(self._ratios(tumour))
        self.project_on_normals()

    def add_shared_noise(self) -> None:
        """Add to each projection what the median tumour has beyond it, unless that is copy number."""
        some = self.everyone[:: -(-len(self.everyone) // MEDIAN_TUMOURS)]
        usual = np.median([np.nan_to_num(self._residual(tumour)) for tumour in some], axis=0)
        self.work += usual - self._shared_signal(usual)

    def project_on_normals(self) -> None:
        """Replace each pseudo-normal by its projection on the normals."""
        plane = Plane(self._read_normals, len(self.used), self.markers, self.weights, self.threads)
        if self.gram is None:
            self.gram = plane.gram()
        fold = np.array(self.everyone), np.flatnonzero(self.used)
        shares, self.ranks = fit_shares(plane, self.gram, self.work, [fold], self.rank)
        plane.mix(shares, self.work)

    def project_on_others(self, subsets: list[Array]) -> float:
        """Likewise, on the pseudo-normals outside its subset too. Returns the share of the strays taken for noise.

        The pseudo-normals first get back those strays, and lose the signal that they still share.
        """
        donors = choose_donors(subsets)

        def read(block: slice) -> Array:
            return np.concatenate([self._read_normals(block), self.work[donors, block]])

        plane = Plane(read, len(self.used) + len(donors), self.markers, self.weights, self.threads)
        gram = plane.gram()
        folds = [(subset, np.flatnonzero(np.r_[self.used, ~np.isin(donors, subset)])) for subset in subsets]
        shares, self.ranks = fit_shares(plane, gram, self.work, folds, self.rank)
        of_donors = shares.mean(axis=0)[:, len(self.used) :]
        noise_share = noise_share_of_strays(self.steps, of_donors, donors, np.flatnonzero(self.weights))
        for donor in donors:
            self.work[donor] += self.steps[donor].paint(noise_share * self.steps[donor].strays)
        leaked = self._shared_signal(narrowest_gap(plane, gram, self.used))
        for donor in donors:
            self.work[donor] -= leaked
        plane.mix(shares, self.work)
        return noise_share

    def subtract_segments(self) -> float:
        """Replace each tumour's projection by its pseudo-normal, and learn which markers are noisy in tumours.

        Returns the mean change of the levels.
        """
        total, count = np.zeros(len(self.markers)), np.zeros(len(self.markers))
        before = list(self.steps)
        for batch in chunks(len(self.everyone), 4 * self.threads):
            for rows, squares in map_threads(self._make_pseudo_normal, self.everyone[batch], self.threads):
                total[rows] += squares
                count[rows] += 1
        self.variance = self._pool_with_normals(total, count) * self.reference.regional
        pairs = zip(self.steps, before, strict=True)
        changes = [np.abs(new.paint(new.levels) - old.paint(old.levels)).mean() for new, old in pairs]
        return float(np.mean(changes))

    def finish(self) -> None:
        """Replace each tumour's projection by its log2 ratios."""
        baseline = self.markers.baseline

        def of_tumour(tumour: int) -> None:
            ratios, steps = self._residual(tumour), self.steps[tumour]
            mass = np.add.reduceat(baseline & ~np.isnan(ratios), steps.edges[:-1], dtype=float) + 1e-9
            track = Track.of(ratios, self.variance, self.markers)
            left = track.smoothed - steps.paint(steps.levels)[track.rows]  # the last fit has moved the ratios a little
            drift = left @ track.weights / (track.weights.sum() + 1e-12)
            self.work[tumour] = ratios - commonest_level(steps.levels, mass) - drift

        map_threads(of_tumour, self.everyone, self.threads)

    def _pool_with_normals(self, total: Array, count: Array) -> Array:
        """The markers' variances, from the normals and from the `total` of `count` squares of the tumours."""
        of_normals, normal_degrees = self.reference.variance, int(self.used.sum()) - 1
        for mask in self.markers.of_kind.values():
            total[mask] *= (count * of_normals)[mask].sum() / max(total[mask].sum(), 1e-9)
        variance = (normal_degrees * of_normals + total) / np.maximum(normal_degrees + count, 1)
        degrees = max(normal_degrees + len(self.everyone) - 1, 1 if self.panel else 0)  # a pair has one, in its ratios
        return pool_variance(variance, degrees, self.reference.centre, self.markers)

    def _shared_signal(self, gap: Array) -> Array:
        gap = np.where(np.isnan(self.reference.centre), np.nan, gap)
        return shared_signal(gap, self.variance, self.markers, self.panel, self.trends)

    def _read_normals(self, block: slice) -> Array:
        return self.panel.read(block) if self.panel else self.flat[None, block]

    def _ratios(self, tumour: int) -> Array:
        return self.reference.ratios(self.tumours, self.male, tumour)

    def _residual(self, tumour: int) -> Array:
        """The tumour less its projection, and less the trends in what its segments leave."""
        residual, steps = self._ratios(tumour) - self.work[tumour], self.steps[tumour]
        subtract_trends(residual, steps.paint(steps.levels), self.trends)
        return residual

    def _make_pseudo_normal(self, tumour: int) -> tuple[Array, Array]:
        """Returns the markers that have a value, and their squared residuals on the scale of the normals' variance."""
        track = Track.of(self._residual(tumour), self.variance, self.markers)
        if not len(track.rows):
            return track.rows, np.empty(0)
        before = self.steps[tumour]
        found = find_segments(track, usual=self.usual_waves, guess=before.waves)
        lengths = np.diff(found.edges)
        restored = restore_levels(track, found, before.paint(before.levels), self.trends)
        levels = shrink_levels(restored, found.errors, lengths)
        measured = np.repeat(found.levels, lengths)
        scaled = np.clip((track.values - measured) / track.sd, -OUTLIER_SD, OUTLIER_SD)
        unexplained = measured - np.repeat(levels, lengths) + scaled * track.sd
        explained = self._ratios(tumour)[track.rows] - track.values
        self.work[tumour, track.rows] = explained + unexplained
        edges = np.r_[0, track.rows[found.edges[1:-1]], len(self.markers)]
        strays = levels - shrink_levels(restored, np.hypot(found.errors, STRAY_SD), lengths)
        self.steps[tumour] = Steps(edges, levels, strays, found.waves)
        return track.rows, scaled**2 * self.variance[track.rows]
