from dataclasses import replace

import numpy as np
import pytest

from edge_depth.camera.mount import planar_pose
from edge_depth.scene.scan import scan_from_prediction
from edge_depth.scene.scan_memory import MOST_POINTS, ObstacleMemory
from tests.scene.made import LOW, box, render
from tests.scene.sights import at, guessed, measured, picture

LOW_BOX = box(1, 1.1, -0.1, 0.1, top=0.06)


class Drive:
    def __init__(self):
        self.memory = ObstacleMemory()

    def frame(self, x_m, *boxes, yaw_rad=0, floor_to_m=1000, **changes):
        """A turned camera is given only empty rooms, which look the same every way."""
        depth = render(*(each - (x_m, 0, 0) for each in boxes), wall_m=50, floor_to_m=floor_to_m - x_m)
        prediction = measured(depth, **{"pose": planar_pose(x_m, 0, yaw_rad) @ LOW.pose} | changes)
        return replace(prediction, remembered=self.memory(prediction, LOW))

    def up_to(self, x_m, *boxes, step_m=0.05, **options):
        return [self.frame(x, *boxes, **options) for x in np.arange(0, x_m + 0.001, step_m)][-1]


def clearance_m(prediction, width_m=0.4, *heights):
    return scan_from_prediction(prediction, LOW, *heights).clearance_m(width_m)


@pytest.mark.parametrize("step_m", [0.02, 0.05, 0.4])
def test_driving_up_to_a_low_box_does_not_clear_it(step_m):
    last = Drive().up_to(0.8, LOW_BOX, step_m=step_m)
    assert clearance_m(replace(last, remembered=None)) > 9
    assert clearance_m(last) == pytest.approx(0.2, abs=0.04)
    assert at(scan_from_prediction(last, LOW), 0) == pytest.approx(0.2, abs=0.04)
    assert clearance_m(last, 0.4, 0.15) > 9


def test_a_drop_is_remembered_in_any_band():
    last = Drive().up_to(0.8, box(0, 100, top=-0.15, bottom=-9), floor_to_m=1)
    assert 0.1 < clearance_m(last, 0.4, 0.3) < 0.22


def test_what_passes_beside_the_view_is_still_in_a_wide_robots_way():
    last = Drive().up_to(0.8, box(1, 1.05, 0.25, 0.3))
    assert clearance_m(last, 0.4) > 9 and clearance_m(last, 0.7) == pytest.approx(0.2, abs=0.03)


def test_standing_turning_and_blind_frames_forget_nothing():
    drive = Drive()
    drive.up_to(0.8, LOW_BOX)
    for _ in range(10):
        drive.frame(0.8)
    drive.frame(0.8, warnings=("blind",), pose=None)
    assert at(scan_from_prediction(drive.frame(0.8, yaw_rad=0.4), LOW), -23) == pytest.approx(0.2, abs=0.04)
    assert clearance_m(drive.frame(0.8, yaw_rad=np.pi)) > 9
    assert clearance_m(drive.frame(0.8)) == pytest.approx(0.2, abs=0.04)


def test_a_person_who_walks_on_leaves_no_trace():
    drive = Drive()
    drive.up_to(0.7, box(1, 1.1, -0.1, 0.1, top=1.7))
    assert [clearance_m(drive.frame(0.7)) > 9 for _ in range(4)] == [False, False, True, True]


def test_a_persons_shadow_goes_with_them():
    drive, person, shadow = Drive(), box(1, 1.1, 0, 0.1, top=1.7), box(0.95, 1.1, -0.12, 0.1, top=0.001)
    for x_m in np.arange(0, 0.46, 0.05):
        error = np.where(render(person - (x_m, 0, 0), wall_m=50) != render(wall_m=50), 0.02, np.inf)
        drive.frame(x_m, person, rgb=picture(shadow - (x_m, 0, 0)), parallax_error=error.astype(np.float32))
    assert clearance_m([drive.frame(0.7) for _ in range(4)][-1]) > 9


def test_a_fault_of_one_frame_is_not_kept():
    drive = Drive()
    drive.frame(0.45), drive.frame(0.5, LOW_BOX)
    assert clearance_m(drive.frame(0.8)) > 9


def test_a_result_stays_right_after_later_frames():
    drive = Drive()
    earlier = drive.up_to(0.7, LOW_BOX)
    before_m = clearance_m(earlier)
    drive.frame(0.9, LOW_BOX)
    assert clearance_m(earlier) == before_m


def test_its_size_is_bounded():
    drive, wall = Drive(), box(1, 9, 0.3, 1)
    for turn in range(60):
        last = drive.frame(0, wall, box(1 + turn % 7 / 5, 9), pose=planar_pose(0.2 * (turn % 2), 0, turn) @ LOW.pose)
    assert 500 < len(last.remembered.places_m) <= MOST_POINTS


def test_a_measured_overhang_stays_until_its_place_looks_different():
    drive, shelf = Drive(), box(1, 1.3, bottom=0.3, top=0.5)
    drive.up_to(0.5, shelf)
    for _ in range(4):
        last = drive.frame(0.5, parallax_error=None)
    assert clearance_m(last) == pytest.approx(0.5, abs=0.03)
    for _ in range(4):
        last = drive.frame(0.5, parallax_error=None, rgb=last.rgb * 0 + 200)
    assert clearance_m(last) > 9


def test_without_odometry_a_drop_below_the_view_is_taken_as_nearer():
    lower = box(0, 100, top=-0.15, bottom=-9)
    by_flow, by_wheels = (Drive().up_to(0.7, lower, floor_to_m=1, motion=motion) for motion in ("floor", "poses"))
    assert 0 < clearance_m(by_flow) < clearance_m(by_wheels) - 0.05


def test_a_low_box_before_a_wall_is_not_taken_for_the_wall():
    memory, wall = ObstacleMemory(), box(1.5, 2)
    for x_m in np.arange(0, 0.81, 0.05):
        rgb, depth = picture(LOW_BOX - (x_m, 0, 0), wall - (x_m, 0, 0)), render(wall - (x_m, 0, 0))
        last = guessed(depth, rgb, pose=planar_pose(x_m, 0, 0) @ LOW.pose)
        last = replace(last, remembered=memory(last, LOW))
    assert clearance_m(last) == pytest.approx(0.2, abs=0.05)


def test_a_new_world_after_a_lost_way_moves_nothing():
    drive = Drive()
    drive.up_to(0.8, LOW_BOX)
    drive.frame(0.8, pose=None)
    assert clearance_m(drive.frame(0.8, pose=np.eye(4))) == pytest.approx(0.2, abs=0.04)


def walk_across(drive, x_m, *still, around=lambda left_m: ()):
    """A leg at 1 m crosses from the right, out of the view."""
    for left_m in np.arange(-0.1, 0.8, 0.05):
        drive.frame(x_m, box(1, 1.1, left_m, left_m + 0.12, top=1.7), *still, *around(left_m))


def test_what_the_depth_shows_only_around_a_walking_person_goes_with_them():
    def false_box(left_m):
        return [box(0.85, 0.9, -0.15, -0.05, top=0.07)] if 0.05 < left_m < 0.3 else []

    drive = Drive()
    drive.up_to(0.4)
    walk_across(drive, 0.4, around=false_box)
    assert clearance_m(drive.frame(0.4)) > 9


@pytest.mark.parametrize("passes", [False, True], ids=["a standing leg", "a walking person"])
def test_a_low_box_is_not_forgotten_for_what_is_beside_it(passes):
    drive, low_box = Drive(), box(0.85, 0.9, -0.15, -0.05, top=0.07)
    leg = [] if passes else [box(0.9, 0.95, 0.15, 0.2)]
    drive.up_to(0.4, low_box, *leg)
    if passes:
        walk_across(drive, 0.4, low_box)
    last = [drive.frame(x_m, low_box, *leg) for x_m in np.arange(0.45, 0.71, 0.025)][-1]
    assert clearance_m(last, 0.2) == pytest.approx(0.15, abs=0.04)


@pytest.mark.parametrize(("top_m", "is_kept"), [(0.001, False), (0.06, True)], ids=["a pattern", "a low box"])
def test_an_edge_seen_from_rest_at_the_bottom_of_the_view_is_kept_unless_it_is_flat(top_m, is_kept):
    memory, thing = ObstacleMemory(), box(0.47, 0.6, -0.15, 0.15, top=top_m)
    for x_m in [0] * 8 + [0.06, 0.12, 0.18, 0.24, 0.3]:
        here = thing - (x_m, 0, 0)
        fields = {"rgb": picture(here), "pose": planar_pose(x_m, 0, 0) @ LOW.pose, "motion": "poses"}
        last = measured(render(here, wall_m=50), **fields) if x_m else guessed(render(wall_m=50), **fields)
        last = replace(last, remembered=memory(last, LOW))
    assert clearance_m(last) == pytest.approx(0.17 if is_kept else 10, abs=0.05)


def test_a_standing_camera_looks_again_only_when_something_changes():
    drive, leg = Drive(), box(1, 1.1, -0.1, 0.1)
    first = drive.frame(0)
    assert drive.frame(0, is_unchanged=True).remembered.sight is first.remembered.sight
    assert clearance_m(drive.frame(0, leg)) == pytest.approx(1, abs=0.03)
