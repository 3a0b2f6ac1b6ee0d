from dataclasses import replace

import numpy as np
import pytest

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.camera.mount import Mount
from edge_depth.scene.correction import Corrector
from tests.scene.made import LENS, LOW, as_from_a_persons_height, box, correct, error, rays, render, zones

ROOM = render(box(1.5, 2, 0.1, 0.6, top=0.8), wall_m=3)
WALL = render(wall_m=0.4)


def by_floor(depth, mount=LOW, lens=LENS, relative=False, **options):
    return correct(depth, lens, relative=relative, mount=mount, **options)


def heights_m(depth):
    return LOW.height_m + rays() @ LOW.rotation[2] * depth


def test_an_error_that_changes_with_distance_is_taken_out():
    predicted = as_from_a_persons_height(ROOM)
    one_factor = predicted * np.median(ROOM / predicted)
    result = by_floor(predicted)
    assert result.warnings == () and result.depth.dtype == np.float32
    assert np.quantile(error(result.depth, ROOM), 0.9) < 0.2 < 0.3 < np.quantile(error(one_factor, ROOM), 0.9)


@pytest.mark.parametrize(
    "mount",
    [Mount(0.1), Mount(0.35, 15, 10), Mount(0.35, 15, 90), Mount(0.35, 15, 180), Mount(1.2, 40), Mount(0.5, 90)],
    ids=str,
)
@pytest.mark.parametrize("factor", [0.7, 1, 3])
def test_any_mount_finds_the_scale(mount, factor):
    true_m = render(mount=mount, wall_m=3)
    result = by_floor(true_m * factor, mount)
    assert result.warnings == () and np.quantile(error(result.depth, true_m), 0.9) < 0.08


def test_a_large_map_gives_what_a_small_one_does():
    lens = Intrinsics.from_fov(63, (400, 300))
    true_m = render(lens=lens, wall_m=3)
    assert np.quantile(error(by_floor(true_m * 2, lens=lens).depth, true_m), 0.9) < 0.08


@pytest.mark.parametrize("offset", [-0.3, 0, 2])
def test_a_relative_model_gets_its_scale_and_offset(offset):
    result = by_floor(1 / (40 * (1 / ROOM + offset)), relative=True)
    assert result.in_metres and np.median(error(result.depth, ROOM)) < 0.05
    assert np.mean(error(result.depth, ROOM) < np.log(1.25)) > 0.95


@pytest.mark.parametrize(
    "thing",
    [box(0.9, 1.3, -0.2, 0.2, top=0.05), box(0.8, 1.4, -0.3, 0.3, top=0.1), box(1, 9, top=0.08), box(0.8, 9, top=0.15)],
    ids=["a book", "a low box", "a kerb", "a step"],
)
def test_low_things_keep_their_height(thing):
    true_m, top_m = render(thing, wall_m=3), thing[1, 2]
    on_top = np.abs(heights_m(true_m) - top_m) < 1e-3
    found = heights_m(by_floor(as_from_a_persons_height(true_m)).depth)
    assert 0.7 * top_m < np.median(found[on_top]) < 2 * top_m
    assert np.abs(np.median(found[heights_m(true_m) < 1e-3])) < 0.01


def test_a_step_down_stays_below_the_floor():
    true_m = render(box(0, 9, top=-0.18, bottom=-1), floor_to_m=1, wall_m=4)
    found = heights_m(by_floor(2.5 * true_m).depth)
    assert np.median(found[heights_m(true_m) < -0.17]) < -0.1


@pytest.mark.parametrize("relative", [False, True])
def test_a_wall_is_no_floor(relative):
    result = by_floor(WALL * 2, relative=relative)
    assert result.warnings == ("no_floor",) and result.in_metres != relative
    np.testing.assert_array_equal(result.depth, WALL * 2)


def test_a_strip_beside_a_box_that_fills_the_view_is_too_little():
    assert by_floor(2 * render(box(0.3, 0.6, -1, 0.17, top=0.4))).warnings == ("no_floor",)
    assert by_floor(2 * render(box(0.3, 0.6, -1, 0.07, top=0.4))).warnings == ()


def test_a_camera_that_looks_up_has_no_floor():
    assert by_floor(ROOM, replace(LOW, pitch_deg=-40)).warnings == ("no_floor",)


def test_the_last_correction_bridges_two_seconds_and_never_hides_no_floor():
    corrector, at_wall = Corrector(), as_from_a_persons_height(WALL)
    seeing = by_floor(as_from_a_persons_height(ROOM), corrector=corrector, time_s=10)
    soon, late = (by_floor(at_wall, corrector=corrector, time_s=time_s) for time_s in (11.9, 12.1))
    assert seeing.scale_known and error(soon.depth, WALL).max() < 0.1 and late.depth is at_wall
    assert np.median(soon.uncertainty / soon.depth) > np.median(seeing.uncertainty / seeing.depth)
    for result in soon, late:
        assert result.warnings == ("no_floor",) and not result.scale_known and result.floor_mask is None


def test_a_fit_that_carries_over_follows_the_networks_scale_and_the_pitch():
    corrector, tilted = Corrector(), replace(LOW, pitch_deg=15.5)
    first = by_floor(ROOM * 2, corrector=corrector)
    np.testing.assert_array_equal(by_floor(ROOM * 2, corrector=corrector).depth, first.depth)
    true_m = render(box(1.5, 2, 0.1, 0.6, top=0.8), wall_m=3, mount=tilted)
    result = by_floor(true_m * 2.4, tilted, corrector=corrector)
    assert result.floor_mask is first.floor_mask and np.quantile(error(result.depth, true_m), 0.9) < 0.05


def test_a_fit_does_not_carry_over_to_another_scene_above_the_same_floor():
    corrector, other = Corrector(), ROOM * 2
    other[: len(other) // 5] *= 2
    by_floor(ROOM * 2, corrector=corrector)
    np.testing.assert_array_equal(by_floor(other, corrector=corrector).depth, by_floor(other).depth)


def test_a_box_that_appears_is_not_taken_for_floor():
    corrector, blocked = Corrector(), render(box(0.6, 0.9, -0.1, 0.1, top=0.3), wall_m=3)
    by_floor(render(wall_m=3) * 2, corrector=corrector)
    mask = by_floor(blocked * 2, corrector=corrector).floor_mask
    assert mask[20, 2] and not mask[20, 20]


@pytest.mark.parametrize(("mount", "top_m"), [(Mount(1.1, 30), 0.75), (Mount(0.6, 15), 0.42)], ids=["a desk", "low"])
def test_a_table_top_is_no_floor(mount, top_m):
    true_m = render(box(0.1, 0.7, top=top_m), mount=mount, wall_m=4)
    result = by_floor(true_m, mount)
    assert result.warnings == ("no_floor",) and result.depth is true_m and not result.scale_known
    with_sensor = by_floor(true_m * 3, mount, anchors=zones(true_m))
    assert with_sensor.floor_mask is None and np.median(error(with_sensor.depth, true_m)) < 0.05


def test_a_long_desk_is_no_floor_though_the_network_puts_its_end_far_away():
    true_m = render(box(0.1, 4, top=0.7), mount=(mount := Mount(1.1, 10)), wall_m=4)
    assert by_floor(true_m * 1.3, mount).warnings == ("no_floor",)


def test_a_low_cameras_floor_is_found_though_the_network_puts_it_far_too_near():
    assert np.quantile(error(by_floor(ROOM / 4).depth, ROOM), 0.9) < 0.1


def test_anchors_confirm_a_floor_that_looks_like_a_table():
    true_m = render(mount=(mount := Mount(1.2, 40)), wall_m=3)
    assert by_floor(true_m / 3, mount).warnings == ("no_floor",)
    assert by_floor(true_m / 3, mount, anchors=zones(true_m)).floor_mask is not None


def test_pixels_without_a_value_get_none_and_do_no_harm():
    depth = ROOM * 2
    depth[:, :10], depth[60, 40], depth[61, 50], depth[62, 60] = 0, np.nan, np.inf, -1
    known = np.isfinite(depth) & (depth > 0)
    result = by_floor(depth)
    assert not result.depth[~known].any() and np.isfinite(result.uncertainty).all()
    assert np.quantile(error(result.depth[known], ROOM[known]), 0.9) < 0.1


@pytest.mark.parametrize("depth", [ROOM * 0, ROOM * np.nan, ROOM[:1, :1]], ids=["zeros", "NaN", "one pixel"])
def test_a_map_without_a_scene_has_no_floor(depth):
    assert by_floor(depth, lens=LENS.resized(depth.shape[::-1])).warnings == ("no_floor",)
