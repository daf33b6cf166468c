"""The joint model's unknowns, and what every step of fitting it draws on. docs/cells.md gives the equations."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from karyoflow.cells.calls import Calls
from karyoflow.cells.depth import DepthModel
from karyoflow.cells.joint.haplotypes import DepthOnly, State
from karyoflow.cells.joint.pools import Pool
from karyoflow.cells.noise import NoiseMeter
from karyoflow.cells.ploidy import flat_ploidy
from karyoflow.cells.result import PloidyFit
from karyoflow.cells.sample import Genome
from karyoflow.model import Array

NORMAL_SHARE = 0.1  # a normal cell may have up to one large chromosome's worth of events of its own
FAR_SHARE = 0.15  # genomes that differ in more of their length than this are called apart, even if single cells
SURE_LOG_ODDS = 4.6  # 99 to 1: what it takes to set a cell aside as a doublet, or to overrule a close relative
UNSEEN_CELLS = 0.5  # the weight of a group with no cells: the normal state is always on offer


@dataclass(frozen=True)
class Context:
    depth: DepthModel
    calls: Calls
    meter: NoiseMeter
    alleles: DepthOnly
    germline: Array  # (bins,) int16
    limits: tuple[float, float] | None  # the declared ploidy...
    declared_from: float = NORMAL_SHARE  # ...applies to genomes of which more than this is changed

    @property
    def genome(self) -> Genome:
        return self.depth.sample.genome


@dataclass(eq=False)
class Group:
    """Cells that share a state. Groups serve calling; clones are made of them later."""

    state: State
    ploidy: PloidyFit
    normal: bool  # one copy of each haplotype of every autosome
    edit_cost: float = 0.0  # of the state, as edits of its guide
    pools: list[Pool] = field(default_factory=list)
    seen: Array | None = None  # (bins,) its cells' mean copies, which lie between whole numbers where they differ

    @classmethod
    def of(cls, state: State, fit: PloidyFit | None, genome: Genome, edit_cost: float = 0.0) -> Group:
        flat = not (state.total != 2) @ genome.share
        normal = flat and not (state.a != 1) @ genome.share
        return cls(state, flat_ploidy(2, declared=False) if flat or not fit else fit, normal, edit_cost)

    @property
    def profile(self) -> Array:
        return self.state.total

    @property
    def mean_copies(self) -> Array:
        return self.profile if self.seen is None else self.seen

    @property
    def size(self) -> int:
        return sum(len(pool.cells) for pool in self.pools)


def group_shares(groups: list[Group]) -> Array:
    sizes = np.array([group.size for group in groups]) + UNSEEN_CELLS
    return sizes / sizes.sum()


def group_log_prior(groups: list[Group]) -> Array:
    """For one cell. It pays its part of the group's edits, or a group of one would fit its cell for nothing."""
    return np.log(group_shares(groups)) - [group.edit_cost / max(group.size, 1) for group in groups]
