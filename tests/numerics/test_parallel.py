import pytest

from karyoflow.numerics.parallel import in_background, stream_threads


@pytest.mark.parametrize("threads", [1, 3])
def test_a_stream_keeps_its_order_and_reads_only_a_little_ahead(threads):
    items = iter(range(100))
    squares = stream_threads(lambda item: item**2, items, threads)
    assert [next(squares) for _ in range(10)] == [item**2 for item in range(10)]
    assert next(items) <= 10 + 2 * threads


@pytest.mark.parametrize("threads", [1, 2])
def test_an_error_in_the_background_is_raised(threads):
    with pytest.raises(ZeroDivisionError), in_background(lambda: 1 / 0, threads):
        pass
