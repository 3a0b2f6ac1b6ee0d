import cv2
import numpy as np
import pytest

import edge_depth
from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.camera.mount import Mount
from edge_depth.errors import EdgeDepthError
from edge_depth.scene.scan import scan_from_prediction
from tests.scene.made import LOW, box, photograph, rays, render
from tests.scene.sights import FINE, at, exact, guessed, measured, picture

OPEN = render(wall_m=50)
LEVEL = Mount(0.3, 5)


def scan_of(*boxes, mount=LOW, heights=(), warnings=(), floor_to_m=1000, **options):
    depth = render(*boxes, mount=mount, wall_m=50, floor_to_m=floor_to_m)
    return scan_from_prediction(exact(depth, warnings=warnings), mount, *heights, **options)


@pytest.mark.parametrize("mount", [LOW, Mount(0.1), Mount(0.3, 10, 15), Mount(0.3, 5, 180), Mount(1.3, 30)], ids=str)
def test_left_is_positive_and_ranges_lie_along_the_floor(mount):
    scan = scan_of(box(2, 3, 0.3, 1, top=0.6), mount=mount, max_range_m=8)
    assert at(scan, 15) == at(scan, 15, "clear_m") == pytest.approx(2 / np.cos(np.radians(15)), rel=0.02)
    assert at(scan, -15) == at(scan, 0) == np.inf and at(scan, 0, "clear_m") == scan.max_range_m
    np.testing.assert_allclose(np.diff(scan.angles_rad), np.radians(1), rtol=1e-3)


def test_only_what_is_between_the_heights_counts():
    mat, low, shelf = box(0.9, 1, top=0.02), box(1.2, 1.5, top=0.05), box(4, 5, bottom=1.1, top=1.5)
    assert at(scan_of(mat, shelf, mount=Mount(0.35)), 0) == np.inf
    assert at(scan_of(mat, low, shelf, mount=Mount(0.35)), 0) == pytest.approx(1.2, rel=0.1)
    assert at(scan_of(mat, low, shelf, mount=Mount(0.35), heights=(0.15, 2)), 0) == pytest.approx(4, rel=0.03)


@pytest.mark.parametrize("height_m", [0.05, 0.1, 0.14])
def test_a_very_low_lens_sees_a_wall(height_m):
    scan = scan_of(box(0.3, 1), mount=Mount(height_m))
    np.testing.assert_allclose(scan.ranges_m * np.cos(scan.angles_rad), 0.3, rtol=0.02)


@pytest.mark.parametrize("mount", [Mount(0.1), LOW, Mount(0.6, 20)], ids=str)
@pytest.mark.parametrize("depth_m", [0.1, 5])
def test_a_drop_is_an_obstacle_at_its_edge(mount, depth_m):
    scan = scan_of(box(0, 100, top=-depth_m, bottom=-9), mount=mount, floor_to_m=0.9)
    assert 0.75 < at(scan, 0) < 0.95 and 0.75 < scan.clearance_m(0.4) < 0.95


def test_the_nearest_counts_and_a_stray_pixel_does_not():
    depth = render(box(1, 1.1, -0.03, 0.03), wall_m=3)
    depth[20, 20] = 0.5
    scan = scan_from_prediction(exact(depth), LOW)
    assert at(scan, 0) == pytest.approx(1, rel=0.02) and np.nanmin(scan.ranges_m) > 0.98


def test_what_is_past_the_range_is_clear():
    scan = scan_of(box(4, 5), max_range_m=3)
    assert at(scan, 0) == np.inf and scan.clearance_m(0.4) == pytest.approx(3, rel=0.01)


@pytest.mark.parametrize("thing", [box(0.9, 1.1, -0.1, 0.1, top=0.05), box(0.9, 0.93, -0.015, 0.015, top=0.7)])
def test_the_picture_shows_what_the_network_misses(thing):
    scan = scan_from_prediction(guessed(OPEN, picture(thing)), LOW)
    assert at(scan, 0) == pytest.approx(0.9, rel=0.06) and at(scan, 15) == np.inf


def test_the_picture_places_what_the_network_puts_too_far():
    scan = scan_from_prediction(guessed(render(wall_m=2.6), picture(box(2, 3))), LOW)
    assert at(scan, 0) == pytest.approx(2, rel=0.08)


def test_a_verge_does_not_pull_a_measured_hedge_nearer():
    depth, verge = render(wall_m=2.6), picture(box(2, 9, top=0.001))
    scan = scan_from_prediction(guessed(depth, verge, anchors=(rays() * depth[..., None])[16]), LOW)
    assert at(scan, 0) == pytest.approx(2.6, rel=0.03) and at(scan, 0, "clear_m") == pytest.approx(2, rel=0.08)


def test_past_a_far_edge_the_floor_is_unknown():
    scan = scan_from_prediction(guessed(OPEN, picture(box(2, 2.3, -0.3, 0.3, top=0.08))), LOW)
    assert np.isnan(at(scan, 0)) and scan.clearance_m(0.4) == pytest.approx(2, rel=0.08)


def test_a_mat_is_an_obstacle_until_parallax_shows_it_flat():
    rgb = picture(box(0.8, 1.4, -0.4, 0.4, top=0.001))
    rgb[:33] = 40, 60, 200  # a far wall
    assert scan_from_prediction(guessed(OPEN, rgb), LOW).clearance_m(0.4) == pytest.approx(0.8, rel=0.06)
    assert scan_from_prediction(measured(OPEN, rgb=rgb), LOW).clearance_m(0.4) > 3


@pytest.mark.parametrize(("error", "is_free"), [(0.25, True), (0.35, False)])
def test_a_rough_measurement_shows_a_mat_flat_and_a_rougher_one_does_not(error, is_free):
    rgb = picture(box(0.8, 1.4, -0.4, 0.4, top=0.001))
    rgb[:33] = 40, 60, 200  # a far wall
    rough = measured(OPEN, rgb=rgb, parallax_error=np.full_like(OPEN, error))
    assert (scan_from_prediction(rough, LOW).clearance_m(0.4) > 1) == is_free


def test_parallax_that_misses_a_leg_or_measures_only_an_edge_clears_neither():
    leg = measured(OPEN, rgb=picture(box(0.9, 0.93, -0.015, 0.015)))
    assert scan_from_prediction(leg, LOW).clearance_m(0.4) == pytest.approx(0.9, rel=0.08)
    plain = measured(OPEN, rgb=picture(box(0.9, 3, top=0.001)))
    plain.parallax_error[OPEN > 1] = np.inf
    assert scan_from_prediction(plain, LOW).clearance_m(0.4) == pytest.approx(0.9, rel=0.08)


@pytest.mark.parametrize("joint", [box(0.7, 0.71, top=0.001), box(0.1, 9, 0.05, 0.056, top=0.001)])
def test_a_joint_in_the_floor_stops_nothing(joint):
    assert scan_from_prediction(guessed(OPEN, picture(joint, colour=(50, 50, 50))), LOW).clearance_m(0.4) > 9


def test_a_thing_whose_foot_is_below_the_view_leaves_no_room():
    pole = box(0.25, 0.3, -0.02, 0.02)
    scan = scan_from_prediction(guessed(render(box(0.9, 1, -0.07, 0.07), wall_m=50), picture(pole)), LOW)
    assert at(scan, 0) < 0.4 and at(scan, 0, "clear_m") == 0 and np.isnan(scan.clearance_m(0.4))


def test_a_measured_range_is_an_obstacle_and_a_measured_floor_is_none():
    points = np.array([[0.7, 0, 0], [1.5, 0.4, -LOW.height_m]], np.float32) @ LOW.rotation
    scan = scan_from_prediction(exact(OPEN, anchors=points), LOW)
    assert scan.clearance_m(0.4) == pytest.approx(0.7) and np.isfinite(scan.ranges_m).sum() == 1


def test_bearings_without_depth_are_unknown():
    depth = OPEN.copy()
    depth[:, :40] = 0
    scan = scan_from_prediction(exact(depth), LOW)
    assert np.isnan(at(scan, 20)) and at(scan, 20, "clear_m") == 0 and at(scan, -20) == np.inf
    assert np.isnan(scan.clearance_m(0.4))


def test_the_floor_is_free_only_up_to_a_hole():
    depth = OPEN.copy()
    depth[10:45, 40:56] = 0
    scan = scan_from_prediction(exact(depth), LOW)
    assert np.isnan(at(scan, 0)) and scan.clearance_m(0.4) == pytest.approx(0.85, abs=0.05)


def test_the_empty_rim_of_a_distorted_lens_stops_nothing():
    lens, mount = Intrinsics.from_fov(120, (96, 72)), Mount(0.12, 5)
    depth = render(mount=mount, lens=lens, wall_m=3)
    depth[-8:, 20:-20] = depth[10:-10, :8] = depth[10:-10, -8:] = 0
    assert scan_from_prediction(exact(depth, lens), mount).clearance_m(0.5) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("pitch_deg", [55, 90])
def test_a_camera_that_looks_down_is_clear_only_as_far_as_it_sees(pitch_deg):
    scan = scan_of(box(3, 4), mount=Mount(1, pitch_deg))
    seen_m = 1 / np.tan(np.radians(pitch_deg - 24.5))
    assert at(scan, 0) == np.inf and not np.isfinite(scan.ranges_m).any()
    assert 0.6 * seen_m < scan.clearance_m(0.4) <= scan.max_range_m < seen_m


def test_clearance_counts_only_what_is_in_the_way():
    scan = scan_of(box(1, 1.2, 0.3, 0.5), box(2, 2.2, -0.3, -0.1))
    assert [scan.clearance_m(width) for width in (0, 0.4, 0.7)] == pytest.approx([10, 2, 1], rel=0.02)
    for width in -1, np.nan, "wide":
        with pytest.raises(EdgeDepthError, match="width_m"):
            scan.clearance_m(width)


def test_clearance_is_along_the_robots_heading_and_centre_line():
    thing = box(1, 1.2, -0.45, -0.3)
    assert scan_of(thing, mount=Mount(0.35, 15, left_m=0.3)).clearance_m(0.2) == pytest.approx(1, rel=0.02)
    assert scan_of(thing, mount=Mount(0.35, 15, yaw_deg=20)).clearance_m(0.1) == pytest.approx(1.05, rel=0.03)
    assert np.isnan(scan_of(mount=Mount(0.35, 15, yaw_deg=180)).clearance_m(0.4))


@pytest.mark.parametrize("fault", [{"warnings": ("blind",)}, {"warnings": ("frozen",)}, {"scale_known": False}])
def test_a_useless_frame_knows_nothing(fault):
    scan = scan_from_prediction(exact(render(box(2, 3, 0, 1)), **fault), LOW)
    assert np.isnan(scan.ranges_m).all() and not scan.clear_m.any() and np.isnan(scan.clearance_m(0.4))


def test_without_a_floor_obstacles_stay_and_nothing_is_free():
    scan = scan_of(box(2, 3, 0, 1), warnings=("no_floor",))
    assert np.isfinite(at(scan, 10)) and not np.isinf(scan.ranges_m).any() and not scan.clear_m.any()


def test_without_a_mount_it_is_a_slice_at_the_lens():
    prediction = exact(render(box(2.5, 2.8, top=0.5), mount=Mount(1), wall_m=3))
    assert at(scan_from_prediction(prediction, None), 0) == pytest.approx(3, rel=0.01)
    with pytest.raises(EdgeDepthError, match="--height"):
        scan_from_prediction(prediction, None, 0.15, 1.0)


def test_with_nothing_that_fixes_the_metres_it_is_refused():
    with edge_depth.load("nano", fov=60) as model, pytest.raises(EdgeDepthError, match="--height"):
        model(photograph((320, 240))).scan()


@pytest.mark.parametrize("step_deg", [0.25, 0.5, 1.5, 5, 45])
def test_no_leg_falls_between_the_bearings(step_deg):
    scan = scan_of(box(1, 1.03, 0.03, 0.06), box(2, 3), step_deg=step_deg)
    assert np.isfinite(scan.ranges_m[np.abs(scan.angles_rad) < 0.4]).all()
    assert np.nanmin(scan.ranges_m) == pytest.approx(1, rel=0.02)
    np.testing.assert_allclose(np.diff(scan.angles_rad), np.radians(step_deg), rtol=1e-3)


@pytest.mark.parametrize("mount", [Mount(0.3, -60), Mount(0.3, -90), Mount(0.3, 0, 90), Mount(50, 90, 30)], ids=str)
@pytest.mark.parametrize("fov_deg", [4, 150])
def test_any_mount_and_lens_give_a_scan_that_claims_no_more_than_it_sees(mount, fov_deg):
    lens = Intrinsics.from_fov(fov_deg, (96, 72))
    scan = scan_from_prediction(exact(render(mount=mount, lens=lens, wall_m=2), lens), mount)
    assert (scan.clear_m >= 0).all() and not scan.clearance_m(0.4) > 2.1


@pytest.mark.parametrize(
    "options", [{"heights": (1, 0.15)}, {"heights": (np.nan, 1)}, {"step_deg": 0}, {"max_range_m": -1}]
)
def test_nonsense_is_refused(options):
    with pytest.raises(EdgeDepthError, match="Give"):
        scan_of(**options)


def test_a_box_that_fills_the_view_is_never_too_far(shared_data):
    folder = shared_data.parent / "faults/approach"
    with edge_depth.load("nano", intrinsics=folder / "camera.json") as model:
        for index, true_m in enumerate([0.82, 0.67, 0.52, 0.41, 0.33, 0.26]):
            scan = model(cv2.imread(str(folder / f"{index}.jpg"))).scan()
            assert not scan.clearance_m(0.4) > 1.1 * true_m and not np.fmin.reduce(scan.ranges_m) > 1.25 * true_m
            assert index > 2 or scan.clearance_m(0.4) > 0.75 * true_m


def test_a_low_box_that_parallax_flattens_still_counts():
    flattened = render(box(0.8, 1, -0.15, 0.15, top=0.03), wall_m=50)
    assert scan_from_prediction(measured(flattened), LOW).clearance_m(0.4) == pytest.approx(0.8, rel=0.08)


def chequered(*legs, colour=(90, 100, 130)):
    """A floor of bold tiles before a wall, and legs as dark as the dark tiles."""
    depth = render(lens=FINE, mount=LEVEL)
    ahead, left, _ = np.moveaxis(rays(FINE) * depth[..., None] @ LEVEL.rotation.T, 2, 0)
    tiles = np.where((ahead // 0.17 + (left + 0.1) // 0.23) % 2, 200, 100)[..., None]
    rgb = np.where(ahead[..., None] > 4.99, (170, 120, 90), tiles)
    return np.where((render(*legs, lens=FINE, mount=LEVEL) != depth)[..., None], colour, rgb).astype(np.uint8)


def test_a_leg_that_parallax_misses_is_found_on_a_bold_floor():
    def clearance_m(*legs):
        return scan_from_prediction(measured(render(mount=LEVEL), rgb=chequered(*legs)), LEVEL).clearance_m(0.4)

    assert clearance_m() > 4
    assert clearance_m(box(0.9, 0.93, -0.015, 0.015)) == pytest.approx(0.9, rel=0.1)


def test_the_far_edge_of_a_mat_is_flat_too():
    rgb = picture(box(0.1, 0.8, top=0.001))
    assert scan_from_prediction(measured(OPEN, rgb=rgb), LOW).clearance_m(0.4) > 9


def test_a_near_speck_is_no_obstacle_but_a_near_leg_is():
    depth = render(lens=FINE, wall_m=3)
    depth[20:25, 95:98] = 0.5
    assert scan_from_prediction(measured(depth, lens=FINE), LOW).clearance_m(0.4) > 2.9
    leg = render(box(0.5, 0.53, -0.01, 0.01), lens=FINE, wall_m=3)
    assert scan_from_prediction(measured(leg, lens=FINE), LOW).clearance_m(0.4) == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize(
    ("thing", "unmeasured", "clear_m"),
    [
        (box(1.4, 1.5, bottom=0.25, top=0.45), box(1.4, 1.5, bottom=0.25, top=0.45), 1.0),
        (box(1.6, 1.7, -0.1, 0.1), box(0.9, 1, -0.07, 0.07), 0.9),
    ],
    ids=["a plain beam", "walking legs"],
)
def test_the_floor_is_not_free_all_the_way_to_a_guess(thing, unmeasured, clear_m):
    prediction = measured(render(thing, wall_m=50))
    assert at(scan_from_prediction(prediction, LOW), 0, "clear_m") == pytest.approx(thing[0, 0], rel=0.03)
    prediction.parallax_error[render(unmeasured, wall_m=50) != OPEN] = np.inf
    assert at(scan_from_prediction(prediction, LOW), 0, "clear_m") == pytest.approx(clear_m, rel=0.07)


def test_a_drop_whose_brink_is_below_the_view_leaves_no_room():
    assert np.isnan(scan_of(box(0, 100, top=-0.15, bottom=-9), floor_to_m=0.3).clearance_m(0.4))


def test_a_floor_that_its_own_flow_lifts_is_no_obstacle():
    lifted = render(box(0, 50, top=0.045), wall_m=50)
    assert scan_from_prediction(measured(lifted, motion="floor"), LOW).clearance_m(0.4) > 5
    assert not scan_from_prediction(measured(lifted, motion="poses"), LOW).clearance_m(0.4) > 0.5


@pytest.mark.parametrize(("feet_m", "clear_m"), [(0, 3), (-0.1, 0.7)], ids=["one floor", "two floors"])
def test_where_a_wall_stands_lower_a_plain_floor_is_free_only_as_far_as_it_is_measured(feet_m, clear_m):
    depth, farther = render(wall_m=3), 1 - feet_m / LOW.height_m
    is_wall = depth != OPEN
    error = np.where(is_wall | (depth < 0.77), np.float32(0.02), np.float32(np.inf))
    depth[cv2.dilate(is_wall.view(np.uint8), np.ones((3, 1))) > 0] *= farther
    prediction = measured(depth, rgb=picture(box(3, 4)), parallax_error=error)
    assert scan_from_prediction(prediction, LOW).clearance_m(0.4) == pytest.approx(clear_m, rel=0.1)
