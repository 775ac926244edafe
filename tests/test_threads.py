"""Fits borrow BLAS's threads, give them back, and do not disturb each other."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from skipqn import IPQNRBM
from skipqn._arrays import threads


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def limited_blas_threads():
    with threadpool_limits(1):
        return blas_threads()


def n_parts():
    """Return the number of threads that a long job is shared among."""
    parts = []
    threads.share_rows(parts.append, 100, 1e9)
    return len(parts)


def set_blas_threads(n):
    """Set a limit that nobody owns, like one from the environment: its thread ends at once."""
    setter = threading.Thread(target=threadpool_limits, args=(n, "blas"))
    setter.start()
    setter.join()


@pytest.fixture(autouse=True)
def two_blas_threads():
    before = blas_threads()
    set_blas_threads(2)
    if blas_threads() != 2:
        pytest.skip("This BLAS has no limit for the whole process.")
    yield
    set_blas_threads(before)


@pytest.fixture
def elsewhere():
    """Run a function on a second thread, which lives as long as the test."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.mark.parametrize("first_in_leaves_first", [True, False])
def test_overlapping_holders_each_get_all_threads(elsewhere, first_in_leaves_first):
    first, second = ExitStack(), ExitStack()
    elsewhere(first.enter_context, threads.taking_blas_threads())
    second.enter_context(threads.taking_blas_threads())
    assert (elsewhere(n_parts), n_parts()) == (2, 2)
    exits = [lambda: elsewhere(first.close), second.close]
    for leave in exits if first_in_leaves_first else exits[::-1]:
        assert blas_threads() == 1
        leave()
    assert blas_threads() == 2
    assert limited_blas_threads() == elsewhere(limited_blas_threads) == 1


def test_a_users_limit_is_obeyed_and_kept():
    with threadpool_limits(1):
        with threads.taking_blas_threads():
            assert n_parts() == 1
        assert blas_threads() == 1
    assert blas_threads() == 2


def test_threads_are_never_used_twice_under_another_threads_limit(elsewhere):
    def count():
        with threads.taking_blas_threads():
            return n_parts() * blas_threads()

    with threadpool_limits(2):
        assert elsewhere(count) == 2
        assert blas_threads() == 2


@pytest.mark.parametrize("limit", [1, 3])
def test_a_limit_that_ends_during_a_fit_does_not_come_back(elsewhere, limit):
    fit = ExitStack()
    with threadpool_limits(limit):
        elsewhere(fit.enter_context, threads.taking_blas_threads())
    elsewhere(fit.close)
    assert blas_threads() == 2


def test_one_thread_holds_for_a_fit_inside_it_but_not_beside_it(elsewhere):
    def count():
        with threads.taking_blas_threads():
            return n_parts()

    with threads.one_thread():
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        assert (count(), elsewhere(count)) == (1, 2)
    assert blas_threads() == 2


def test_an_error_gives_the_threads_back():
    with pytest.raises(ZeroDivisionError), threads.taking_blas_threads():
        threads.share_rows(lambda rows: 1 / (rows.start == 0), 100, 1e9)
    assert blas_threads() == 2


@pytest.mark.parametrize("shape", [(500, 70), (70, 500)])
def test_a_shared_product_matches_a_plain_one(shape):
    rng = np.random.default_rng(0)
    x, y = rng.random((shape[0], 400)), rng.random((400, shape[1]))
    with threads.taking_blas_threads():
        assert_allclose(threads.matmul(x, y), x @ y)


def test_fits_at_once_match_a_fit_alone(bits):
    def fit(_):
        return IPQNRBM(64, n_iter=1, random_state=0).fit(bits).components_

    alone = fit(None)
    with ThreadPoolExecutor(2) as pool:
        for weights in pool.map(fit, range(3)):
            assert_array_equal(weights, alone)
    assert blas_threads() == 2


def test_work_goes_on_after_the_main_thread_has_ended():
    code = """if True:
        import threading
        from skipqn._arrays import threads

        def work():
            threading.main_thread().join()
            parts = []
            threads.share_rows(parts.append, 100, 1e9)
            print(sorted(part.stop for part in parts))

        threads._blas_threads = lambda: 2
        threading.Thread(target=work).start()
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[50, 100]"
