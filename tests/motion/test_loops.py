"""The compiled loops, against plain NumPy and OpenCV."""

import cv2
import numpy as np
import pytest

from edge_depth.motion.blending import blend, rimmed
from edge_depth.motion.flow import flow, pyramid_of
from edge_depth.motion.fusion import _solve
from edge_depth.motion.locating import expected_places, locate
from edge_depth.motion.reprojection import BY_DEPTH, ERROR, reproject
from edge_depth.motion.rigid import nudged, rays_of
from tests.motion.made import LENS, pose_at, view

STEP = nudged(np.eye(4), np.array([0.02, -0.05, 0.01, 0.03, -0.01, 0.1]))
WILD = [np.nan, np.inf, -np.inf, 1e30, -1e30]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def corners(random):
    return random.uniform(20, 75, (40, 2)).astype(np.float32)


def test_flow_finds_a_shift_that_is_wider_than_its_window(corners):
    before, shift = cv2.cvtColor(view(pose_at(2))[0], cv2.COLOR_RGB2GRAY), (6.3, -2.6)
    after = cv2.warpAffine(before, np.column_stack([np.eye(2), shift]), LENS.size, borderMode=cv2.BORDER_REFLECT)
    found = flow(pyramid_of(before, 2), pyramid_of(after, 2), corners, corners)
    assert np.quantile(np.abs(found - corners - shift), 0.9) < 0.15


def test_flow_loses_corners_on_a_plain_wall_or_far_outside(corners, random):
    plain = pyramid_of(np.full((96, 128), 90, np.uint8), 2)
    assert np.isnan(flow(plain, plain, corners, corners)).all()
    rough, wild = pyramid_of(random.integers(0, 256, (96, 128), np.uint8), 2), np.float32([WILD, WILD]).T.copy()
    assert np.isnan(flow(rough, rough, corners[:5], wild)).all()
    assert np.isnan(flow(rough, rough, wild, corners[:5])).all()


def test_a_reprojections_derivatives_are_its_slopes(corners, random):
    rays, inverse_depth, seen = rays_of(corners, LENS), random.uniform(0.2, 1, 40), np.zeros((1, 40, 2))
    terms = reproject(STEP[None], rays, inverse_depth, seen)[0]
    for term, change in enumerate(np.eye(BY_DEPTH + 1) * 1e-7):
        moved = reproject(nudged(STEP, change[:6])[None], rays, inverse_depth + change[BY_DEPTH], seen)[0]
        np.testing.assert_allclose((moved[ERROR] - terms[ERROR]) / 1e-7, terms[term], atol=1e-5)


def test_a_step_is_located_despite_wrong_corners(corners, random):
    inverse_depth = random.uniform(0.2, 1, 40)
    found = expected_places(corners, inverse_depth, STEP, LENS)
    found[:6] += 15
    np.testing.assert_allclose(locate(corners, inverse_depth, found, np.eye(4), LENS, rounds=8).step, STEP, atol=1e-3)
    assert locate(corners, inverse_depth, found[::-1], np.eye(4), LENS, rounds=8) is None


@pytest.mark.parametrize("shape", [(2, 2), (7, 3), (4, 9)])
def test_the_fields_mean_and_variance_are_those_of_its_whole_matrix(shape, random):
    cells = np.eye(shape[0] * shape[1]).reshape(*shape, -1)
    weights, weighted = random.random((2, *shape), np.float32)
    matrix, ties = np.diag(weights.ravel()), []
    for differences in (np.diff(cells, axis=0), np.diff(cells, axis=1)):
        ties.append(random.random(differences.shape[:2], np.float32))
        matrix = matrix + np.einsum("yxi,yx,yxj->ij", differences, ties[-1], differences)
    mean, variance = _solve(*ties, weights, weighted, True)
    np.testing.assert_allclose(mean.ravel(), np.linalg.solve(matrix, weighted.ravel()), rtol=1e-5)
    np.testing.assert_allclose(variance.ravel(), np.linalg.inv(matrix).diagonal(), rtol=1e-5)


@pytest.mark.parametrize("shape", [(12, 16), (13, 17), (15, 19)])
def test_blend_takes_the_key_frames_maps_from_their_origins_where_the_scene_is_the_same(shape, random):
    *key_maps, log_network = random.random((4, *shape), np.float32)
    zeros = cv2.resize(0 * log_network, None, fx=0.5, fy=0.5)
    rows, columns = np.indices(zeros.shape, np.float32)
    origins = np.stack([columns + 0.25, rows - 1, zeros + 1])
    for found, key_map in zip(
        blend(rimmed(*key_maps), origins, zeros + 1, zeros, log_network, 0.3), key_maps, strict=True
    ):
        np.testing.assert_allclose(found[2:, :-1], (key_map[:-2, :-1] + key_map[:-2, 1:]) / 2, atol=1e-5)

    origins[:2, 0, :5] = WILD
    log_change = random.random(zeros.shape, np.float32)
    log_depth, error, weight = blend(rimmed(*key_maps), origins, zeros, log_change, log_network, 0.3)
    expected = cv2.resize(np.pad(log_change, (0, 1), "edge"), None, fx=2, fy=2)[: shape[0], : shape[1]]
    np.testing.assert_allclose(log_depth - log_network, expected, atol=1e-5)
    assert (error == np.float32(0.3)).all() and not weight.any()
