import numpy as np
import pytest

from edge_depth.camera.mount import Mount
from edge_depth.motion.parallax import Measured
from edge_depth.motion.reflections import glossy_floor
from edge_depth.motion.shot import Shot
from tests.scene.made import box, render
from tests.scene.sights import FINE, exact

MOUNT = Mount(0.3)
ROOM = render(mount=MOUNT, lens=FINE, wall_m=3)
IS_FLOOR = ROOM < 2.99
NEAR_FLOOR = 120, 96


def shot_of(gloss, has_pose=True):
    """A striped wall, and a floor that reflects this share of it."""
    stripes = np.broadcast_to(np.where(np.arange(FINE.width) // 16 % 2, 40, -40), ROOM.shape)[..., None]
    rgb = np.where(IS_FLOOR[..., None], 110 + gloss * stripes, np.array([170, 110, 70]) + stripes)
    return Shot(exact(ROOM, FINE, rgb=rgb.astype(np.uint8)), False, MOUNT, np.eye(4) if has_pose else None)


def weights_kept(depth):
    floor, measured = glossy_floor(shot_of(0.3)), Measured(np.log(depth), np.full_like(depth, 100))
    return floor.without_reflections(measured, floor.whole(measured)).weight / 100


@pytest.mark.parametrize(("gloss", "has_pose"), [(0, True), (1, True), (0.3, False)])
def test_a_matt_floor_a_wall_that_goes_on_and_a_camera_without_poses_are_left_alone(gloss, has_pose):
    assert glossy_floor(shot_of(gloss, has_pose)) is None


def test_what_sinks_before_a_wall_that_stands_on_the_floor_is_a_reflection():
    kept = weights_kept(np.where(IS_FLOOR, np.float32(3), ROOM))
    assert kept[NEAR_FLOOR] < 0.1 and (kept[~IS_FLOOR] == 1).all()
    assert (weights_kept(ROOM) == 1).all()


def test_a_glossy_floor_whose_far_end_has_sunk_too_is_a_drop():
    lower = render(box(0, 100, top=-0.15, bottom=-9), mount=MOUNT, lens=FINE, wall_m=4.5, floor_to_m=0.5)
    assert lower[NEAR_FLOOR] > 1.4 * ROOM[NEAR_FLOOR] and (weights_kept(lower) == 1).all()
