import pytest

from karyoflow.genotypes.mixture import refine


@pytest.fixture(autouse=True)
def short_walks(monkeypatch):
    """The tests' small inputs are clear, so two short walks, one of each kind, do as well as five long ones."""
    monkeypatch.setattr(refine, "_WALKS", 2)
    monkeypatch.setattr(refine, "_MOST_SWEEPS", 30)
