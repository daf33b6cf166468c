"""The joint model: alternate between the groups with their libraries' bias, and each cell's group and edits."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

import numpy as np

from karyoflow.cells.calls import noise_among
from karyoflow.cells.joint.assign import Assignment, CellCaller
from karyoflow.cells.joint.groups import GroupCaller
from karyoflow.cells.joint.model import FAR_SHARE, NORMAL_SHARE, SURE_LOG_ODDS, Context, Group
from karyoflow.cells.joint.patterns import find_patterns
from karyoflow.cells.joint.pools import pool_cells
from karyoflow.cells.joint.proposals import MOST_GROUPS, find_carriers, find_communities, find_lookalikes, split_labels
from karyoflow.cells.result import DOUBLET, NOISY, PloidyFit
from karyoflow.cells.sample import spaced
from karyoflow.cells.status import damage_log_odds, loss_log_odds
from karyoflow.model import Array
from karyoflow.numerics.parallel import map_threads
from karyoflow.progress import progress

log = logging.getLogger(__name__)

ROUNDS = 4  # each can deepen the tree of groups by a level
_FIRST_ROUNDS = 2  # these take only some of the cells, and learn the noise patterns
_PHASING_ROUNDS = (0, 1)
_MOST_STRAYS, _MOST_COMPARED = 24, 1000  # sets of them proposed in one round, from among this many


@dataclass(frozen=True)
class Refined:
    groups: list[Group]
    assignment: Assignment
    own_ploidy: dict[int, PloidyFit]  # of the cells that are like no group


class Refiner:
    """Improves the context's calls and depth in place."""

    def __init__(self, context: Context, known_normal: Array, rng: np.random.Generator) -> None:
        self._context, self._known_normal, self._rng = context, known_normal, rng
        self._depth, self._calls, self._sample = context.depth, context.calls, context.depth.sample
        self._found = Assignment.blank(len(self._sample))

    def _by_library(self, cells: Array) -> list[Array]:
        return split_labels(cells, self._sample.library[cells])

    def _first_members(self, cells: Array, edges: Array) -> list[Array]:
        unknown = self._calls.passing(cells[~self._known_normal[cells]])
        members = [
            community
            for part in self._by_library(unknown)
            for community in find_communities(self._depth, self._calls.noise, part, edges, self._rng)
        ]
        for community in members:
            among = noise_among(self._depth, self._context.meter, community)
            self._calls.noise[community] = np.minimum(self._calls.noise[community], among)
        self._calls.judge(self._sample, self._context.meter, cells)
        return members

    def _call_groups(self, members: list[Array], cells: Array) -> GroupCaller:
        """Each library's part of each set of `members` is a pool. The deepest library is called first."""
        known = self._calls.passing(cells[self._known_normal[cells]])
        parts = [(part, True) for part in self._by_library(known)]
        parts += [(part, False) for cells in members for part in self._by_library(cells)]
        pools = map_threads(
            lambda part: pool_cells(self._depth, self._calls, self._context.meter, *part), parts, self._sample.threads
        )
        grouping = GroupCaller(self._context, sum(len(pool.cells) for pool in pools))
        libraries = [[pool for pool in pools if pool.library == number] for number in range(self._sample.libraries)]
        for own in sorted(filter(None, libraries), key=lambda own: -sum(pool.information for pool in own)):
            grouping.add_library(own)
        grouping.measure_means()
        for library, bias in grouping.biases.items():
            self._depth.set_bias(library, bias.values * ~grouping.unreadable)
        return grouping

    def _call_cells(self, groups: list[Group], due: Array, cells: Array) -> None:
        """Call those `due`, and judge all `cells`."""
        calls, found = self._calls, self._found
        self._sample.each(CellCaller(self._context, groups, self._known_normal, found), due)
        calls.judge(self._sample, self._context.meter, cells)
        doublets = calls.passing(cells[found.doublet_log_odds[cells] > SURE_LOG_ODDS])
        calls.status[doublets], calls.status_log_odds[doublets] = DOUBLET, found.doublet_log_odds[doublets]

    def _propose(self, groups: list[Group], cells: Array) -> list[Array]:
        """The present groups, less the cells that share an edit, those that fit no group, and the doublets."""
        calls, found, genome = self._calls, self._found, self._sample.genome
        cells = cells[~self._known_normal[cells]]
        doublets, cells = cells[calls.status[cells] == DOUBLET], calls.passing(cells)
        strays, cells = cells[found.stray[cells]], cells[~found.stray[cells]]
        label = np.full(len(self._sample), -1)
        label[cells] = found.group[cells]
        present = split_labels(cells, label[cells])
        shared = map_threads(
            lambda own: find_carriers(own, calls.copies, groups[label[own[0]]].profile, genome),
            present,
            self._sample.threads,
        )
        new = [part for sets in shared for part in sets]
        new += split_labels(doublets, found.doublet_of[doublets] @ [len(groups), 1])  # they may be a clone after all
        new.sort(key=len, reverse=True)
        new += [part for own in present for part in self._context.alleles.propose_splits(own)]
        strays = spaced(strays, _MOST_COMPARED)
        guides = np.array([group.profile for group in groups])[found.group[strays]]
        alike = sorted(find_lookalikes(self._depth, strays, guides), key=len, reverse=True)
        new = alike[:_MOST_STRAYS] + new
        for number, part in enumerate(new[: max(MOST_GROUPS - len(present), 0)]):
            label[part] = len(groups) + number
        return split_labels(np.flatnonzero(label >= 0), label[label >= 0])

    def _learn_patterns(self, cells: Array) -> None:
        calls, depth, found = self._calls, self._depth, self._found
        clean = calls.passing(cells[~found.stray[cells]])
        members = [part for own in split_labels(clean, found.group[clean]) for part in self._by_library(own)]
        patterns = find_patterns(depth, calls, members, self._rng)
        if not len(patterns) and len(depth.basis) == depth.covariates:
            return
        depth.set_patterns(patterns)
        for library, bias in enumerate(depth.bias):
            depth.set_bias(library, bias)

        def refit(block: Array) -> None:
            mean = depth.per_copy(block) * calls.copies[block]
            depth.refit(block, self._sample.counts(block), mean, calls.noise[block, :2].sum(axis=1))

        self._sample.each(refit, cells)

    def _phase(self, members: list[Array], groups: list[Group]) -> None:
        totals = [groups[self._found.group[cells[0]]].profile for cells in members]
        self._context.alleles.learn(members, totals)

    def _admit(self, rest: Array, first: Array, edges: Array) -> None:
        """Start the cells that the model was not fitted on from the mean of those that it was."""
        depth, library = self._depth, self._sample.library
        for part in self._by_library(rest):
            known = first[library[first] == library[part[0]]]
            depth.coefficients[part, 1:] = depth.coefficients[known, 1:].mean(axis=0)
        self._calls.noise[rest] = self._calls.typical[library[rest]]
        depth.fit_levels(rest, edges, 2)

    def _call_strays(self, grouping: GroupCaller) -> dict[int, PloidyFit]:
        """Give each cell that is like no group a ploidy and a profile of its own."""
        calls, depth, found, genome = self._calls, self._depth, self._found, self._sample.genome
        for library, bias in grouping.biases.items():
            bias.values = depth.bias[library]

        def call_alone(cell: int) -> PloidyFit | None:
            pool = pool_cells(depth, calls, self._context.meter, np.array([cell]))
            called = grouping.caller.call(pool, grouping.biases[pool.library])
            calls.copies[cell] = called.group.profile
            depth.rescale(pool.cells, np.array([called.scale]))
            calls.noise[cell] = self._context.meter(
                self._sample.counts(pool.cells), depth.per_copy(pool.cells) * called.group.profile
            )[0]
            guide = grouping.groups[found.group[cell]].profile
            far = (called.group.profile != guide) @ genome.share > FAR_SHARE
            if not far:
                self._context.alleles.check_edits(pool.cells, calls.copies[cell : cell + 1], guide[None])
            return called.group.ploidy if far else None

        measured = np.isin(self._sample.library, list(grouping.biases))
        strays = calls.passing(np.flatnonzero(found.stray & measured & ~self._known_normal)).tolist()
        fits = map_threads(call_alone, strays, self._sample.threads)
        return {cell: fit for cell, fit in zip(strays, fits, strict=True) if fit}

    def _flag_damage(self) -> None:
        """Last of all, as until then a genome that has not been called yet looks the same."""
        calls, sample = self._calls, self._sample
        for cells in self._by_library(calls.passing(np.arange(len(sample)))):
            halfway = (calls.noise[cells] + calls.typical[sample.library[cells]]) / 2  # between the two hypotheses
            error = self._context.meter.standard_error(halfway, sample.reads[cells] / len(sample.genome))
            log_odds = damage_log_odds(calls.noise[cells], error)
            calls.status[cells[log_odds > 0]], calls.status_log_odds[cells] = NOISY, log_odds

    def _flag_losses(self, groups: list[Group], own_ploidy: dict[int, PloidyFit]) -> None:
        """Among the cells that are like no other, those that are a group's genome with pieces missing."""
        calls, genome = self._calls, self._sample.genome
        sizes = np.bincount(self._found.group, minlength=len(groups))
        shared = np.array(
            [group.profile for group, size in zip(groups, sizes, strict=True) if size > 1 or group.normal]
        )
        alone = np.union1d(np.flatnonzero(sizes[self._found.group] == 1), np.array(list(own_ploidy), dtype=np.int64))
        for cell in calls.passing(alone):
            nearest = shared[((shared != calls.copies[cell]) @ genome.share).argmin()]
            log_odds = loss_log_odds(calls.copies[cell] - nearest, genome)
            if log_odds > SURE_LOG_ODDS:
                calls.status[cell], calls.status_log_odds[cell] = NOISY, log_odds

    def _round(self, members: list[Array], cells: Array) -> GroupCaller:
        grouping = self._call_groups(members, cells)
        changed = max((group.profile != 2) @ self._sample.genome.share for group in grouping.groups)
        if (
            self._context.limits and changed <= NORMAL_SHARE
        ):  # the declared ploidy must then be that of the slightly changed
            self._context = replace(self._context, declared_from=0.0)
        log.debug("%d groups of %d proposed", len(grouping.groups), len(members))
        return grouping

    def _unsettled(self, groups: list[Group], before: list[Group], cells: Array) -> Array:
        """Of `cells`, last called against the groups `before`, those whose calls `groups` may change."""
        found = self._found
        same = np.array([[old.state.equals(new.state) for new in groups] for old in before])
        if (new := np.count_nonzero(same, axis=0) == 0).any():
            caller = CellCaller(self._context, groups, self._known_normal, found)
            drawn = self._sample.stack(lambda block: caller.draws(block, new), cells)
        else:
            drawn = np.zeros(len(cells), dtype=bool)
        now = np.r_[np.where(same.any(axis=1), same.argmax(axis=1), -1), -1]
        choices, pairs = now[found.choices[cells]], now[found.doublet_of[cells]]
        lost = ((choices < 0) & (found.probability[cells] > np.exp(-SURE_LOG_ODDS))).any(axis=1)
        found.choices[cells], found.doublet_of[cells] = np.where(choices < 0, choices[:, :1].clip(0), choices), pairs
        return cells[drawn | lost | found.stray[cells] | (self._calls.status[cells] == DOUBLET)]

    def run(self, first: Array, edges: Array) -> Refined:
        """`first` are the cells to fit the model on at first, and `edges` those of their common segments."""
        cells, members = first, self._first_members(first, edges)
        groups: list[Group] = []
        for turn in progress(range(ROUNDS), "Refining", unit="round"):
            before, grouping = groups, self._round(members, cells)
            groups, due = grouping.groups, cells
            if turn == _FIRST_ROUNDS:
                cells = due = np.arange(len(self._sample))
                self._admit(np.setdiff1d(cells, first), first, edges)
            elif turn > _FIRST_ROUNDS:
                due = self._unsettled(groups, before, cells)
            self._call_cells(groups, due, cells)
            if turn < _FIRST_ROUNDS:
                self._learn_patterns(cells)
            if turn < ROUNDS - 1:
                members = self._propose(groups, cells) or members
            if turn in _PHASING_ROUNDS:
                self._phase(members, groups)
        own_ploidy = self._call_strays(grouping)
        self._flag_damage()
        self._flag_losses(groups, own_ploidy)
        return Refined(groups, self._found, own_ploidy)
