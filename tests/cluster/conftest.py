import pytest

from tests.cluster.dask_processes import Cluster
from trodden.daemon.cluster import mining


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Shared, since each worker takes seconds to start. A test resizes it to what it needs."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(mining, "SMALLEST_PIECE", 200_000)
