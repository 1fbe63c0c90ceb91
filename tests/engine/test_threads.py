"""Results must not depend on BLAS's threads, and the host program's settings must stay its own."""

import csv
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

from nntrain.data.formats.images.decoding import decode_all
from nntrain.engine.products.linking import sgemm_address
from nntrain.engine.threads import blas_libraries, helpers, single_threaded_blas
from support import blobs, fit, read, weights_of, write


def blas_threads():
    return {library.num_threads for library in blas_libraries()}


@pytest.fixture
def host_with_three_threads():
    with threadpool_limits(3, "blas"):
        yield blas_threads()


def test_numpy_s_blas_is_found():
    assert sgemm_address()


def test_the_limit_lasts_until_the_last_thread_leaves(host_with_three_threads):
    entered, left = threading.Event(), threading.Event()

    def stay():
        with single_threaded_blas():
            entered.set()
            assert left.wait(60)
            return blas_threads(), helpers("team").submit(blas_threads).result()

    with ThreadPoolExecutor(1) as pool:
        with single_threaded_blas():
            other = pool.submit(stay)
            assert entered.wait(60)
        left.set()
        assert other.result() == ({1}, {1})
    assert blas_threads() == host_with_three_threads


def test_repeated_trainings_with_folds_give_one_model(host_with_three_threads):
    stack = [{"type": "dense", "units": 500}, "tanh"] * 2 + ["dense"]
    training = {"folds": 3, "epochs": 1, "batch_size": 300}
    models = [fit(blobs(900), None, training, model=stack, threads=n) for n in (1, 2, 3, 2)]
    assert len({weights_of(model).tobytes() for model in models}) == 1
    assert blas_threads() == host_with_three_threads


def test_pillow_s_and_csv_s_limits_are_left_alone(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    Image.new("L", (30, 30), 9).save(path := write("a.png", ""))
    decode_all([path], pixels := np.zeros((1, 2, 2, 1), np.uint8))
    assert (pixels.max(), Image.MAX_IMAGE_PIXELS) == (9, 10)
    read(write("t.csv", f"a,b,y\n1,{'x' * 200_000},0\n2,z,1\n"))
    assert csv.field_size_limit() == 131_072
