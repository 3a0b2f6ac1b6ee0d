import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import edge_depth
from edge_depth.blas import one_blas_thread
from edge_depth.motion.mapper import Mapper
from edge_depth.scene.correction import Corrector
from tests.scene.made import photograph


def threads():
    return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


@pytest.fixture(autouse=True)
def a_program_with_two_threads():
    with threadpool_limits(2, "blas"):
        yield


def test_the_programs_threads_come_back_when_the_last_frame_ends():
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert threads() == 1
    second.__exit__(None, None, None)
    assert threads() == 2


def test_they_come_back_after_an_error():
    with pytest.raises(np.linalg.LinAlgError), one_blas_thread():
        np.linalg.inv(np.zeros((2, 2)))
    assert threads() == 2


def test_pictures_frames_and_key_frames_use_one_thread(monkeypatch):
    seen, frame_is_done, key_is_done = [], threading.Event(), threading.Event()
    correct, add = Corrector.__call__, Mapper.add

    def counted(*arguments, **options):
        seen.append(threads())
        return correct(*arguments, **options)

    def added_after_the_frame(*arguments):
        frame_is_done.wait(10)
        seen.append(threads())
        key_is_done.set()
        return add(*arguments)

    monkeypatch.setattr(Corrector, "__call__", counted)
    monkeypatch.setattr(Mapper, "add", added_after_the_frame)
    frame = photograph((320, 240))
    with edge_depth.load("nano", backend="cpu", precision="fp32", fov=60, height_m=0.3) as model:
        model(frame)
        camera = edge_depth.DepthCamera(model, live=True)
        camera(frame)
        camera(np.roll(frame, 20, axis=1))
    frame_is_done.set()
    assert key_is_done.wait(10) and seen == [1] * 4
