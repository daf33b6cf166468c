"""From proposed pools to groups: call each in turn, deepest first, and keep it only if it pays for itself."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from karyoflow.cells.joint.bias import Bias
from karyoflow.cells.joint.decode import Decoder, align
from karyoflow.cells.joint.doublets import DOUBLET_RATE, Blender
from karyoflow.cells.joint.model import FAR_SHARE, UNSEEN_CELLS, Context, Group
from karyoflow.cells.joint.pools import Pool, join_pools
from karyoflow.cells.joint.profiles import Called, ProfileCaller
from karyoflow.cells.joint.together import Member, decode_together
from karyoflow.cells.noise import FINE, LEAST_BIAS, WAVE, run_dispersion
from karyoflow.cells.sample import Genome, opened, ratio, spread_runs
from karyoflow.cells.status import REPLICATING_RANGE
from karyoflow.model import Array
from karyoflow.numerics.ploidy import AMBIGUOUS

_MOST_TOGETHER = 10  # groups that are decoded together; they show the bias well enough for the rest
_NEARLY_FLAT = 0.02  # share of the genome: cells with no more in long events still show the bias
_GERMLINE_COPIES = 4  # more than this is an amplicon...
_PILE_UP_BINS = 2  # ...unless it is no longer than this, as reads pile up on collapsed repeats


def _without_short_events(profile: Array, genome: Genome) -> Array:
    """`profile` with each run that could be an artefact or a germline variant set to its chromosome's baseline."""
    baseline = np.full_like(profile, 2)
    for chrom in "XY":
        if (there := genome.bins.on_chrom(chrom)).any():
            baseline[there] = np.median(profile[there])
    changed = np.flatnonzero(np.diff(profile != baseline, prepend=False))
    edges = np.union1d(changed, genome.edges)
    length = spread_runs(np.diff(edges), edges)
    amplicon = opened(profile > _GERMLINE_COPIES, _PILE_UP_BINS + 1)
    return np.where((length <= genome.short_bins) & ~amplicon, baseline, profile)


def _long_changes(profile: Array, genome: Genome) -> float:
    """The share of the autosomes in events too long to be artefacts. A long homozygous deletion is never normal."""
    plain = _without_short_events(profile, genome)
    return 1.0 if (plain == 0) @ genome.share else float((plain != 2) @ genome.share)


class GroupCaller:
    """Builds `groups`, of which the first is the germline, and the bias of each library, for a sample of `cells`."""

    def __init__(self, context: Context, cells: int) -> None:
        self._context, self._genome, self._cells = context, context.genome, cells
        self.groups = [Group.of(context.alleles.balanced(context.germline), None, self._genome)]
        self.caller = ProfileCaller(context, self.groups)
        self.biases: dict[int, Bias] = {}
        self.unreadable = np.zeros(len(self._genome), dtype=bool)

    def _find_reference(self, pools: list[Pool], bias: Bias) -> tuple[Pool, Array, float] | None:
        """The declared normal cells, or the deepest pool that is flat but for short runs, with profile and scale."""
        genome, germline = self._genome, self._context.germline
        flattest, least = None, _NEARLY_FLAT
        for pool in sorted(pools, key=lambda pool: not pool.known_normal):
            scale = float(align(pool.reads, pool.expected, germline, genome))
            measured = self._context.meter(pool.reads, scale * pool.expected * germline)
            noise = np.maximum(measured if pool.known_normal else measured * FINE, LEAST_BIAS + pool.noise)
            quick = Decoder(genome).edit(pool.reads, scale * pool.expected, germline, noise, 2.0).copies
            if pool.known_normal:
                return pool, _without_short_events(np.where(genome.share > 0, germline, quick), genome), scale
            if (quick != 2) @ genome.share < FAR_SHARE:
                called = self.caller.call(pool, bias)
                if (changed := _long_changes(called.group.profile, genome)) < least:
                    flattest, least = (pool, called.group.profile, called.scale), changed
                if changed == 0:
                    break
        return flattest

    def _add_reference(self, pool: Pool, profile: Array, scale: float, bias: Bias) -> None:
        """Its short events stand until other pools show whether they share them, but for gaps and short contigs."""
        genome, alleles = self._genome, self._context.alleles
        self.unreadable |= bias.unreadable(pool, scale)
        pool = pool.without(self.unreadable)
        contig = spread_runs(np.diff(genome.edges) <= genome.short_bins, genome.edges)
        profile = np.where(contig | (profile == 0), _without_short_events(profile, genome), profile)
        state = (
            alleles.balanced(profile) if pool.known_normal else alleles.split(pool.cells, profile, self.groups[0].state)
        )
        self._place(replace(Group.of(state, None, genome), pools=[pool]))
        bias.add(pool, profile, scale, normal=True)

    def _is_blend(self, pool: Pool, bias: Bias, called: Called) -> bool:
        """Whether doublets explain the pool better than its own profile does. They need no edits, but are few."""
        blender = Blender(self.groups, self._genome)
        dispersion = run_dispersion(called.noise, self._genome.window_bins, self._genome)
        if not (blend := blender(pool.reads[None], (pool.expected * bias.values)[None], dispersion[None])):
            return False
        decoded = self.caller.decoder.edit(pool.reads, blend.per_copy[0], blend.guide[0], called.noise, 2.0)
        cost = min(decoded.plain_cost, decoded.cost + (len(pool.cells) - 1) * decoded.edit_cost)
        one, other = (self.groups[place].state for place in blend.pair[0])
        blended, own = self._context.alleles.scores([one + other, called.group.state], pool.witnesses).mean(axis=0)
        usual = self._cells * DOUBLET_RATE * blend.collision[0]
        by_number = len(pool.cells) * math.log(1 + 1 / usual)  # geometric, as the rate varies between libraries
        return bool(cost - blended + by_number < called.cost - own)

    def _waves(self, pool: Pool, bias: Bias, called: Called) -> Array:
        """(4,) the pool's noise, if all that sets it apart from its relative over a few megabases is noise."""
        mean = called.relative_scale * pool.expected * bias.values * called.relative.profile
        return np.maximum(self._context.meter(pool.reads, mean) * FINE, called.noise)

    def _is_waves(self, pool: Pool, bias: Bias, called: Called) -> bool:
        """Whether the pool is likelier its relative with shared waves, as in S phase, than with events."""
        if self._genome.coarse or not bias.measured:
            return False
        waves, per_copy = self._waves(pool, bias, called), called.relative_scale * pool.expected * bias.values
        if waves[WAVE] < max(REPLICATING_RANGE[0], 2 * called.noise[WAVE]):
            return False
        return bool(self.caller.decoder.cost(pool.reads, per_copy, called.relative.profile, waves) < called.cost)

    def _pays(self, pool: Pool, bias: Bias, called: Called) -> bool:
        """Whether a group of its own makes the pool's cells likelier than its nearest relative's would.

        It gains the misfit to the relative, or the edits that each cell would make to remove that misfit if those cost
        less. It pays for its edits once, and for saying which cells are in it.
        """
        genome, state, relative = self._genome, called.group.state, called.relative
        if (state.total != relative.profile) @ genome.share > FAR_SHARE:
            return True
        if not genome.events(np.array([state.total - relative.profile, state.a - relative.state.a])).any():
            return False
        expected, decoder = pool.expected * bias.values, self.caller.decoder
        joined = decoder.cost(pool.reads, called.relative_scale * expected, relative.profile, pool.noise)
        apart = decoder.cost(pool.reads, called.scale * expected, state.total, pool.noise)
        by_alleles = self._context.alleles.scores([state, relative.state], pool.witnesses).mean(axis=0)
        cells, edits = len(pool.cells), called.group.edit_cost
        gain = joined - apart + cells * (by_alleles[0] - by_alleles[1])
        sizes = np.array([cells, relative.size + UNSEEN_CELLS])
        labels = -sizes @ np.log(sizes / sizes.sum())
        return bool(min(gain, cells * edits) > edits + labels)

    def _place(self, group: Group) -> None:
        """Add `group`, or give its cells to one with the same state."""
        for other in self.groups:
            if other.state.equals(group.state):
                other.pools += group.pools
                return
        self.groups.append(group)
        self.caller = ProfileCaller(self._context, self.groups)

    def _member(self, group: Group, library: int, fixed: bool, has_reference: bool) -> Member:
        genome = self._genome
        pool = join_pools([pool for pool in group.pools if pool.library == library])
        scale = float(align(pool.reads, pool.expected * self.biases[library].values, group.profile, genome))
        flat = has_reference and _long_changes(group.profile, genome) < _NEARLY_FLAT
        plain = _without_short_events(group.profile, genome) if flat else None
        by_alleles = self._context.alleles.total_scores(pool.cells)
        return Member(pool, group.profile, scale, fixed or pool.known_normal, plain, by_alleles)

    def _polish(self, library: int, foreign: list[Group], has_reference: bool) -> None:
        """Decode the library's groups together, and measure its bias again. `foreign` groups keep their profiles."""
        genome, context = self._genome, self._context
        present = [group for group in self.groups if any(pool.library == library for pool in group.pools)]
        members = [self._member(group, library, group in foreign, has_reference) for group in present]
        profiles = decode_together(members, genome, context.meter)

        moved = []
        for group, member, profile in zip(present, members, profiles, strict=True):
            if not np.array_equal(profile, group.profile):
                state = context.alleles.split(member.pool.cells, profile, group.state)
                moved.append(replace(Group.of(state, group.ploidy, genome, group.edit_cost), pools=group.pools))
                group.pools = []
        self.groups = [group for place, group in enumerate(self.groups) if group.pools or not place]
        for group in moved:
            self._place(group)
        self.caller = ProfileCaller(context, self.groups)

        bias = self.biases[library] = Bias(genome, context.meter)
        flat = (profiles != 2) @ genome.share == 0
        for place in np.lexsort(([-member.pool.information for member in members], ~flat)):
            bias.add(members[place].pool, profiles[place], members[place].scale, flat[place])

    def _add(self, pool: Pool, called: Called) -> None:
        bias = self.biases[pool.library]
        if self._is_waves(pool, bias, called):
            called.relative.pools.append(replace(pool, noise=self._waves(pool, bias, called)))
            return
        if not self._pays(pool, bias, called):
            called.relative.pools.append(pool)
        elif bias.measured and self._is_blend(pool, bias, called):
            return
        else:
            self._place(called.group)
        bias.add(pool, called.group.profile, called.scale, called.group.normal)

    def add_library(self, pools: list[Pool]) -> None:
        """Call the pools of one library. Normal cells come first, as they show its bias best."""
        library, foreign = pools[0].library, [group for group in self.groups if group.pools]
        waiting = sorted(pools, key=lambda pool: -pool.information)
        self.biases[library] = Bias(self._genome, self._context.meter)
        if reference := self._find_reference(waiting, self.biases[library]):
            self._add_reference(*reference, self.biases[library])
            waiting = [pool.without(self.unreadable) for pool in waiting if pool is not reference[0]]
        polished, may_wait = False, min(len(waiting) - 1, _MOST_TOGETHER)
        for place, pool in enumerate(waiting):
            called = self.caller.call(pool, self.biases[library])
            if called.group.ploidy.basis == AMBIGUOUS and place < may_wait:
                peers = [at for at, other in enumerate(waiting) if other.information > pool.information / 4]
                if peers[-1] > place:  # one of them may yet break the tie
                    waiting.insert(peers[-1] + 1, pool)
                    continue
            self._add(pool, called)
            if not polished and len(self.groups) - len(foreign) >= _MOST_TOGETHER:
                self._polish(library, foreign, reference is not None)
                polished = True
        if not polished:
            self._polish(library, foreign, reference is not None)

    def measure_means(self) -> None:
        """Give each group the mean copies of its largest pool. With few cells, that is moved towards its profile."""
        for group in (group for group in self.groups if group.pools):
            pool = max(group.pools, key=lambda pool: len(pool.cells))
            expected = pool.expected * self.biases[pool.library].values
            per_copy = expected * align(pool.reads, expected, group.profile, self._genome)
            departure = ratio(pool.reads - per_copy * group.profile, per_copy)
            group.seen = group.profile + departure * (1 - 1 / len(pool.cells))
