import numpy as np
import pytest

import edge_depth
from edge_depth.camera.mount import Mount, planar_pose
from edge_depth.errors import EdgeDepthError
from edge_depth.scene.correction import Corrector
from tests.motion import made
from tests.scene.made import LENS, LOW, as_from_a_persons_height, box, correct, error, rays, render, zones

ROOM = render(box(1.5, 2, 0.1, 0.6, top=0.8), wall_m=3)
PREDICTED = as_from_a_persons_height(ROOM)
GOOD = zones(ROOM)
USELESS = [[np.nan, 0, 1], [0, 0, np.inf], [0, 0, -2], [0, 0, 0], [5, 0, 1], [0, -5, 1], [1e300, 0, 1]]
BEARINGS = np.radians(np.arange(-180, 180))
ALL_ROUND = np.column_stack([np.cos(BEARINGS), np.sin(BEARINGS), 0 * BEARINGS]) * 3  # in ROS's axes
ALL_ROUND /= np.abs(ALL_ROUND).max(axis=1, keepdims=True) / 3  # the walls of a square room
LINE = (rays() * ROOM[..., None])[14]
WRONG = {
    "inches": GOOD * 39.37,
    "centimetres": GOOD * 100,
    "millimetres": GOOD * 1000,
    "random": GOOD / GOOD[:, 2:] * np.random.default_rng(0).uniform(0.2, 8, (64, 1)),
    "zones in ROS's axes": GOOD @ LOW.rotation.T,
    "a line in ROS's axes": LINE @ LOW.rotation.T,
    "a 360-degree lidar in ROS's axes": ALL_ROUND,
    "zones in OpenGL's axes": GOOD * (1, -1, -1),
    "a line in OpenGL's axes": LINE * (1, -1, -1),
}


def anchored(anchors, depth=PREDICTED, relative=False, **options):
    return correct(depth, relative=relative, anchors=anchors, **options)


def worst(result, share=0.95):
    return np.quantile(error(result.depth, ROOM), share)


def test_zones_correct_the_whole_map():
    result = anchored(GOOD)
    assert result.warnings == () and worst(result) < 0.05


def test_one_line_corrects_the_rows_that_it_does_not_cross():
    assert worst(anchored((rays() * ROOM[..., None])[20], ROOM * 2.5)) < 0.05


def test_an_error_on_one_side_is_taken_out_there():
    assert worst(anchored(GOOD, ROOM * np.geomspace(0.7, 1.4, LENS.width, dtype=np.float32))) < 0.06


def test_a_fifth_may_be_far_off():
    anchors = GOOD.copy()
    anchors[::10] *= 3
    anchors[5::10] /= 2
    result = anchored(anchors)
    assert result.warnings == () and worst(result) < 0.1


@pytest.mark.parametrize("offset", [-0.3, 0, 2])
def test_a_relative_model_gets_its_scale_and_offset(offset):
    result = anchored(GOOD, 1 / (40 * (1 / ROOM + offset)), relative=True)
    assert result.in_metres and worst(result) < 0.06


@pytest.mark.parametrize("anchors", [[], np.empty((0, 3)), USELESS], ids=["a list", "an array", "useless"])
def test_no_usable_anchors_change_nothing(anchors):
    result = anchored(anchors)
    assert result.depth is PREDICTED and result.warnings == ()


@pytest.mark.parametrize("copies", [1, 20_000])
def test_useless_anchors_beside_good_ones_change_nothing(copies):
    mixed = np.vstack([np.tile(USELESS, (copies, 1)), GOOD])
    np.testing.assert_array_equal(anchored(mixed).depth, anchored(GOOD).depth)


@pytest.mark.parametrize("anchors", [GOOD.reshape(8, 8, 3), GOOD.tolist(), np.tile(GOOD, (3000, 1)), GOOD[30]])
def test_any_number_in_any_form(anchors):
    assert worst(anchored(anchors, ROOM * 2)) < 0.05


@pytest.mark.parametrize("anchors", WRONG.values(), ids=WRONG)
@pytest.mark.parametrize("mount", [None, LOW])
def test_anchors_that_cannot_be_reconciled_are_left_out_with_a_warning(anchors, mount):
    result = anchored(anchors, mount=mount)
    assert result.warnings == ("anchors_rejected",) and result.anchors is None and result.scale_known == bool(mount)
    np.testing.assert_array_equal(result.depth, anchored(None, mount=mount).depth)


@pytest.mark.parametrize("anchors", [GOOD, LINE], ids=["zones", "a line"])
def test_the_floor_shows_up_feet_and_they_stay_rejected_without_it(anchors):
    corrector, wall = Corrector(), render(wall_m=0.4)
    assert anchored(anchors * 3.28, mount=LOW, corrector=corrector).warnings == ("anchors_rejected",)
    assert "anchors_rejected" in anchored(zones(wall) * 3.28, wall * 2, mount=LOW, corrector=corrector).warnings
    assert anchored(anchors, mount=LOW, corrector=corrector).warnings == ()


@pytest.mark.parametrize("mount", [None, LOW])
@pytest.mark.parametrize(
    "returns", [BEARINGS < 9, np.abs(BEARINGS) > 0.7, np.abs(BEARINGS + 1.57) < 0.3], ids=["all", "not ahead", "right"]
)
def test_a_sound_360_degree_lidar_is_not_rejected(mount, returns):
    assert anchored(ALL_ROUND[returns] @ LOW.rotation, render(wall_m=3) * 2, mount=mount).warnings == ()


def test_a_sensor_that_was_right_may_see_only_what_is_behind():
    corrector = Corrector()
    anchored(GOOD, corrector=corrector)
    assert anchored(ALL_ROUND[np.abs(BEARINGS) > 2.8] @ LOW.rotation, corrector=corrector).warnings == ()


AHEAD = [(x_m, 0, 0) for x_m in np.arange(0, 0.6, 0.05)]
SIDEWAYS = [(0, y_m, 0) for y_m in np.arange(-0.6, 0, 0.05)]
CURVE = [(np.sin(turn), 1 - np.cos(turn), turn) for turn in np.arange(0, 0.6, 0.05)]
STEEP = Mount(0.1, 45)


def sweep(x_m, y_m=0, yaw_rad=0):
    """Of the square room, in ROS's axes."""
    return (ALL_ROUND - (x_m, y_m, 0)) @ planar_pose(0, 0, yaw_rad)[:3, :3]


def rejected_on_a_drive(anchors_at, places=AHEAD, mount=LOW):
    corrector, rejected = Corrector(), []
    for place in places:
        depth = render(wall_m=3 - place[0], mount=mount) * 2
        result = anchored(anchors_at(*place), depth, mount=mount, corrector=corrector)
        corrector.follow(planar_pose(*place) @ mount.pose)
        rejected.append("anchors_rejected" in result.warnings and result.anchors is None)
    return rejected


@pytest.mark.parametrize(
    "places", [AHEAD, AHEAD[::-1], SIDEWAYS + AHEAD, CURVE], ids=["ahead", "back", "sideways first", "a curve"]
)
@pytest.mark.parametrize(
    "axes", [LOW.rotation * (1, -1, -1), np.diag([-1, -1, 1]) @ LOW.rotation], ids=["OpenGL's axes", "turned round"]
)
def test_a_360_degree_lidar_that_faces_backwards_is_rejected_once_the_robot_drives(axes, places):
    assert rejected_on_a_drive(lambda *place: sweep(*place) @ axes, places)[-1]


def test_a_camera_checks_its_lidar_against_its_odometry():
    with edge_depth.load("nano", backend="cpu", precision="fp32") as model:
        camera = edge_depth.DepthCamera(model, made.LENS, height_m=made.MOUNT.height_m, pitch_deg=made.MOUNT.pitch_deg)
        for place in AHEAD:
            anchors = sweep(*place) @ made.MOUNT.rotation * (1, -1, -1)
            result = camera(made.view(made.pose_at(*place))[0], odometry=place, anchors=anchors)
            assert place[0] > 0 or "anchors_rejected" not in result.warnings
    assert "anchors_rejected" in result.warnings


def behind_a_van_that_pulls_away(x_m, *_):
    return np.where(np.abs(BEARINGS[:, None]) < 0.6, sweep(-x_m), sweep(x_m)) @ LOW.rotation


@pytest.mark.parametrize(
    ("anchors_at", "places", "mount"),
    [
        (lambda *place: sweep(*place) @ LOW.rotation, AHEAD, LOW),
        (lambda *place: sweep(*place) @ LOW.rotation, AHEAD[::-1], LOW),
        (lambda *place: sweep(*place) @ LOW.rotation, CURVE, LOW),
        (lambda *place: sweep(0) @ LOW.rotation, AHEAD, LOW),
        (behind_a_van_that_pulls_away, AHEAD, LOW),
        (lambda x_m, *_: np.array([[2 + x_m, 0, 0]]) @ LOW.rotation, AHEAD, LOW),
        (lambda *place: zones(render(mount=STEEP)), AHEAD[::-1], STEEP),
    ],
    ids=["a lidar", "reversing", "a curve", "in a crowd", "behind a van", "one beam on a walker", "zones on the floor"],
)
def test_a_drive_keeps_a_sound_sensor(anchors_at, places, mount):
    assert not any(rejected_on_a_drive(anchors_at, places, mount))


def test_anchors_down_a_drop_are_kept():
    true_m = render(box(0, 9, top=-0.5, bottom=-1), floor_to_m=0.8, wall_m=3)
    result = anchored(zones(true_m), render(wall_m=3) * 2, mount=LOW)
    assert result.warnings == () and (result.anchors @ LOW.rotation[2]).min() == pytest.approx(-0.85, abs=0.01)


def test_a_low_lidar_on_a_box_that_the_network_misses_keeps_the_floor():
    true_m, empty = render(box(0.9, 1, -0.1, 0.1, top=0.2), wall_m=3), render(wall_m=3)
    points = rays() * true_m[..., None]
    result = anchored(np.vstack([points[20], points[29, 40:56]]), empty * 2, mount=LOW)
    assert result.warnings == () and result.floor_mask is not None


def test_the_nearest_anchor_in_each_direction_is_passed_on():
    leg = LINE[40] / 4
    assert np.isclose(anchored(np.vstack([LINE, leg, LINE])).anchors, leg).all(axis=1).any()


def test_anchors_on_a_thing_that_the_network_misses_stay_within_its_outline():
    wall = np.full_like(ROOM, 3)
    true_m, rgb = wall.copy(), np.full((*wall.shape, 3), 200, np.uint8)
    true_m[28:60, 30:60], rgb[28:60, 30:60] = 1.5, (120, 30, 20)
    missed = error(anchored((rays() * true_m[..., None])[40], wall, rgb=rgb).depth, true_m) > np.log(1.25)
    assert missed[true_m < 3].mean() < 0.15 and missed[true_m == 3].mean() < 0.1


def test_a_line_that_passes_over_a_box_does_not_push_it_away():
    true_m = render(box(1, 1.3, -0.3, 0.3, top=0.3), wall_m=4)
    on_box = true_m != render(wall_m=4)
    rgb = np.where(on_box[..., None], np.uint8([180, 160, 30]), np.uint8(150))
    wall_too_near = np.minimum(true_m, 2.1) * 2
    result = anchored((rays() * true_m[..., None])[10:15].reshape(-1, 3), wall_too_near, mount=LOW, rgb=rgb)
    alone = anchored(None, wall_too_near, mount=LOW, rgb=rgb)
    assert np.median(error(result.depth, alone.depth)[on_box]) < 0.15
    assert np.median(error(alone.depth, true_m)[12]) > 0.5 and np.median(error(result.depth, true_m)[12]) < 0.1


def test_anchors_stand_in_for_a_floor_that_is_out_of_view():
    wall = render(wall_m=0.4)
    result = anchored(zones(wall), wall * 3, mount=LOW)
    assert result.warnings == () and error(result.depth, wall).max() < 0.05


def test_the_interval_widens_away_from_the_anchors():
    wall = np.full_like(ROOM, 2)
    result = anchored((rays() * wall[..., None])[5], wall * 2)
    assert result.uncertainty[65].mean() > 1.5 * result.uncertainty[5].mean()


@pytest.mark.parametrize("anchors", [np.ones((5, 2)), np.ones((3, 5)), "lidar", [["a", "b", "c"]], [[1, 2, 3], [1]]])
def test_what_is_not_points_is_refused(anchors):
    with pytest.raises(EdgeDepthError, match="Nx3"):
        anchored(anchors)
