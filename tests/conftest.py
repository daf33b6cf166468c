import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of published and simulated data sets, which is not part of the repository."""
    folder = Path(os.environ.get("KARYOFLOW_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set KARYOFLOW_DATA to the folder of outside data sets")
    return folder


def pytest_make_parametrize_id(val, argname):
    """Zipped bytes hold the time, and parallel workers must agree on the tests' names."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(items):
    """The longest file goes first, so that other workers get through the rest meanwhile."""
    items.sort(key=lambda item: item.path.name != "test_study.py")
