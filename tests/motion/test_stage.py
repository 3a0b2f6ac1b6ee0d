import threading
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from edge_depth.measure.evaluate_sensors import CheapOdometry
from edge_depth.motion import stage as stage_module
from edge_depth.motion.stage import MotionStage
from edge_depth.motion.sweep import sweep_on_cpu
from edge_depth.scene.scan import scan_from_prediction
from tests.motion import made
from tests.motion.made import MOUNT, box, drive, pose_at, share_right, straight, view

POSES = straight(20)


@cache
def room():
    return [view(pose) for pose in POSES]


def rejected(results):
    return ["poses_rejected" in each.warnings for each in results]


@pytest.mark.parametrize("relative", [False, True])
def test_poses_give_right_metres_with_an_interval_that_holds_them(relative):
    results = drive(room()[:8], POSES[:8], relative=relative)
    last, true_m = results[-1], room()[7][1]
    assert (results[0].scale_known, results[0].in_metres) == (False, not relative)
    assert last.scale_known and last.in_metres and last.motion == "poses" and not any(rejected(results))
    assert share_right(last, true_m) > 0.9
    assert np.mean(np.abs(last.depth - true_m) < last.uncertainty) > 0.85
    assert np.median(last.uncertainty / last.depth) < 0.25
    assert np.linalg.norm(last.pose[:3, 3]) == pytest.approx(0.42, rel=0.03)


def test_cheap_odometry_does_almost_as_well():
    cheap = CheapOdometry()
    results = drive(room()[:10], [cheap(pose, None) for pose in POSES[:10]])
    assert share_right(results[-1], room()[9][1]) > 0.88 and not any(rejected(results))


@pytest.mark.parametrize("has_poses", [True, False], ids=["odometry", "the floor's flow"])
@pytest.mark.parametrize(
    "scene",
    [
        {"things": [box(1.3, 1.5, -0.35, -0.1, top=0.08)]},
        {"things": [box(1.3, 1.35, 0.12, 0.17, top=0.7)]},
        {"floor": [box(-9, 1.3, top=0, bottom=-1), box(-9, 9, top=-0.18, bottom=-1)]},
    ],
    ids=["low box", "leg", "drop"],
)
def test_what_the_network_misses_stops_the_scan(scene, has_poses):
    views = [(view(pose, **scene)[0], empty_m) for pose, (_, empty_m) in zip(POSES[:12], room(), strict=False)]
    last = drive(views, POSES[:12] if has_poses else [None] * 12, MOUNT)[-1]
    assert last.motion == ("poses" if has_poses else "floor")
    true_m = 1.3 - POSES[11][0, 3]
    assert true_m / 2 < scan_from_prediction(last, MOUNT).clearance_m(0.4) < 1.25 * true_m + 0.05
    assert scan_from_prediction(drive(views[-1:], [None], MOUNT)[0], MOUNT).clearance_m(0.4) > 1


@pytest.mark.parametrize("turn_rad", [0, 0.05], ids=["standing", "turning"])
def test_without_a_baseline_the_networks_depth_stands(turn_rad):
    poses = [pose_at(0, 0, turn_rad * number) for number in range(6)]
    views = [view(pose) for pose in poses]
    for result, (_, true_m) in zip(drive(views, poses), views, strict=True):
        np.testing.assert_array_equal(result.depth, made.TOO_FAR * true_m)
        assert not result.scale_known and result.warnings == ()


def test_one_picture_has_no_motion_from_the_floor():
    assert [each.motion for each in drive(room()[:2], [None] * 2, MOUNT)] == [None, "floor"]


def test_a_plain_wall_is_left_to_the_network():
    random, depth = np.random.default_rng(0), np.ones((96, 128), np.float32)
    views = [(random.normal(128, 2, (96, 128, 3)).astype(np.uint8), depth) for _ in range(6)]
    for result in drive(views, POSES[:6]):
        np.testing.assert_array_equal(result.depth, made.TOO_FAR * depth)


def test_the_metres_survive_a_stop_and_a_turn_on_the_spot():
    poses = [*POSES[:6], *[POSES[5]] * 3, *(pose_at(0.3, 0, 0.15 * number) for number in range(1, 12))]
    views = [view(pose) for pose in poses]
    results = drive(views, poses)
    assert share_right(results[8], views[8][1]) > 0.85
    assert share_right(results[-1], views[-1][1]) > 0.85 and results[-1].scale_known


def test_a_person_is_seen_at_once_and_leaves_no_ghost():
    person = view(POSES[5], [box(1.2, 1.4, -0.2, 0.2, top=1.7)])
    place = person[1] < 0.8 * room()[5][1]
    results = drive([*room()[:6], person, person, room()[5]], [*POSES[:6], *[POSES[5]] * 3])
    assert np.median(results[6].depth[place] / person[1][place]) == pytest.approx(1, abs=0.15)
    assert np.mean(results[8].depth[place] < 0.8 * room()[5][1][place]) < 0.03


def test_a_standing_camera_shows_what_only_the_network_notices():
    rgb, true_m = room()[5]
    nearer_m = true_m.copy()
    nearer_m[30:60, 50:70] /= 2
    *_, first, second, third = drive(
        [*room()[:6], *[(rgb, true_m)] * 2, (rgb, nearer_m)], [*POSES[:6], *[POSES[5]] * 3]
    )
    np.testing.assert_array_equal(first.depth, second.depth)
    assert np.median(third.depth[30:60, 50:70] / second.depth[30:60, 50:70]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("mount", [None, MOUNT], ids=["poses", "the floor's flow"])
def test_a_thing_that_moves_with_the_camera_does_not_look_far_away(mount):
    van_rgb, van_m = view(POSES[0], [box(1.5, 2, -0.6, 0.6, top=2)])
    van = van_m < 0.9 * room()[0][1]
    views = [(np.where(van[..., None], van_rgb, rgb), np.where(van, van_m, true_m)) for rgb, true_m in room()[:10]]
    poses = [None] * 10 if mount else POSES[:10]
    without = drive(views[-1:], [None], mount)[0]
    assert np.median(drive(views, poses, mount)[-1].depth[van] / without.depth[van]) < 1.1


BODY_AXES = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])
IN_MILLIMETRES = np.array([*[[1, 1, 1, 1000]] * 3, [1, 1, 1, 1]])


@pytest.mark.parametrize(
    "change",
    [lambda pose: pose @ BODY_AXES, lambda pose: pose @ np.diag([1, -1, -1, 1]), lambda pose: pose * IN_MILLIMETRES],
    ids=["a body's axes", "OpenGL's axes", "millimetres"],
)
def test_poses_in_other_axes_or_units_are_left_out(change):
    results = drive(room()[:6], map(change, POSES[:6]))
    assert all(rejected(results)[2:]) and results[-1].motion is None
    np.testing.assert_array_equal(results[-1].depth, made.TOO_FAR * room()[5][1])


@pytest.mark.parametrize("fault", ["jump", "stick"])
def test_poses_that_jump_or_stick_are_left_out_until_they_fit_again(fault):
    poses = [pose_at(0.06 * number + (number >= 9)) for number in range(20)] if fault == "jump" else list(POSES)
    if fault == "stick":
        poses[9:12] = [POSES[8]] * 3
    results = drive(room(), poses)
    assert not any(rejected(results)[:9]) and any(rejected(results)[9:12]) and not rejected(results)[-1]
    assert min(share_right(each, true_m, 0.25) for each, (_, true_m) in zip(results[5:], room()[5:], strict=True)) > 0.8


def test_late_poses_are_left_out():
    poses = [pose_at(0.05 * number, 0, 0.25 * np.sin(number / 1.5)) for number in range(12)]
    assert all(rejected(drive([view(pose) for pose in poses[2:]], poses[:-2]))[3:])


def test_poses_correct_a_frame_that_shows_no_floor():
    poses = [pose_at(3.05, 0.02 * number) for number in range(6)]
    views = [view(pose) for pose in poses]
    first, *_, last = drive(views, poses, MOUNT)
    assert (first.warnings, last.warnings) == (("no_floor",), ())
    assert scan_from_prediction(last, MOUNT).clearance_m(0.4) == pytest.approx(0.45, abs=0.06)


def test_the_same_frames_give_the_same_depth():
    first, second = (drive(room()[:5], POSES[:5])[-1] for _ in range(2))
    np.testing.assert_array_equal(first.depth, second.depth)


def test_no_live_frame_waits_for_a_key_frame(monkeypatch):
    monkeypatch.setattr(stage_module, "REST_SHARE", 0)
    started, may_end = threading.Event(), threading.Event()

    def slow_sweep(task):
        started.set()
        assert may_end.wait(30)
        return sweep_on_cpu(task)

    stage = MotionStage(False, live=True, sweep=slow_sweep)
    drive(room()[:4:3], POSES[:4:3], stage=stage)
    assert started.wait(30)
    assert not drive(room()[3:4], POSES[3:4], stage=stage)[0].scale_known
    may_end.set()
    stage._job[0].result()
    assert share_right(drive(room()[4:5], POSES[4:5], stage=stage)[0], room()[4][1], 0.25) > 0.85


def test_a_live_camera_that_outruns_its_key_frames_still_measures():
    results = drive(room(), POSES, MOUNT, stage=MotionStage(False, live=True))
    assert not any(rejected(results))
    assert all(each.parallax_error is not None for each in results[10:])


def test_pixels_that_the_lens_does_not_see_get_no_value():
    stage, seen = MotionStage(False), np.ones((96, 128), np.float32)
    seen[:10, :10] = 0
    for (rgb, true_m), pose in zip(room()[:5], POSES, strict=False):
        result = stage(replace(made.guess(rgb, true_m), depth=2 * true_m * seen), pose, None)
    assert result.scale_known and ((result.depth > 0) == seen).all()
