"""Finds the floor in a depth map whose scale is wrong, and so gives places of known depth.

A cell may be floor if its surface is about level, and nothing upright lies between it and the nearest level cell
below it. Of those, the floor is the lowest surface that one curve brings to the mount's plane.
"""

import math
from dataclasses import dataclass

import numpy as np

from edge_depth.camera.mount import Mount
from edge_depth.compiled import Bools2, Doubles1, Floats1, Floats2, Ints1, compiled
from edge_depth.scene.curve import STRETCHES, Candidates, Curve, Prior, as_floats
from edge_depth.scene.grid import Grid

MAX_TILT_DEG = 60  # networks tilt a low camera's floor by up to 45 degrees; a wall is at 90
MIN_DIP = 0.05  # nearer the horizon, a degree of error in the pitch moves the floor by over a third
MAX_STEEPNESS = 3  # where depth grows this much faster than a floor's, the ray has passed over an edge
TOLERANCE = 0.06  # of log depth
MIN_SHARE, AMPLE_SHARE = 0.02, 0.15  # of the picture
MIN_WIDTH = 0.2  # of the picture. A strip beside something that fills the view does not tell how near that is
MIN_RECESSION = 1.13  # its far end over its near end. Networks bend the foot of a bare wall forwards, but by less
PRIOR_WEIGHT = 0.02  # against the share of the votes
_BANDS, _STRIPS = 6, 4  # of patches: in depth and across
_LEAST_FACING = math.cos(math.radians(MAX_TILT_DEG))
_VOTERS, _BINS, _BIN = 128, 128, 0.02


def _vote_table() -> np.ndarray:
    """What a cell in one bin is worth to a floor in another: most when on it, and less than nothing when under it."""
    above = np.subtract.outer(np.arange(_BINS), np.arange(_BINS)) * _BIN / TOLERANCE
    return (np.exp(-np.abs(above)) - np.clip((-above - 1) / 2, 0, 1)).astype(np.float32)


_VOTE_TABLE = _vote_table()


@dataclass(frozen=True)
class Floor:
    """The cells of a grid that show floor, grouped into patches."""

    mask: np.ndarray
    cells: np.ndarray  # flat indices
    patches: np.ndarray  # the patch of each of the cells
    places: np.ndarray  # Nx2: each patch's x and y, as shares of the picture
    rays: np.ndarray  # Nx3: and its ray, at a depth of 1

    def means(self, values: np.ndarray) -> np.ndarray:
        """From rows with a column for each of the cells, rows with a column for each patch."""
        return _means(as_floats(values), self.patches, len(self.places))

    def depths_m(self, mount: Mount) -> np.ndarray:
        """The depth that the mount gives each patch."""
        return mount.height_m / np.maximum(self.rays @ -mount.rotation[2].astype(np.float32), MIN_DIP / 2)


def find_floor(grid: Grid, mount: Mount, prior: Prior) -> Floor | None:
    """The floor's cells, or None if too little floor is in view."""
    if min(grid.depth.shape) < 3:
        return None
    downward = -mount.rotation[2]
    dip = grid.along(downward)
    inverse = 1 / grid.depth + prior.shift
    turns = 2 - round(mount.roll_deg / 90)  # that put the picture's lowest side first
    level = _turned(_level_cells(inverse, grid.across.ravel(), grid.down.ravel(), downward, dip), turns)
    level = level & ~np.logical_or.accumulate(np.logical_or.accumulate(level) & ~level)
    cells = np.flatnonzero(_turned(level, -turns))
    if len(cells) < MIN_SHARE * dip.size:
        return None
    if len(cells) < AMPLE_SHARE * dip.size and not _recedes(np.where(level, _turned(inverse, turns), np.nan)):
        return None
    predicted, floor_m = grid.depth.ravel()[cells], mount.height_m / dip.ravel()[cells]
    step = len(cells) // _VOTERS + 1
    curve = _lowest_surface(predicted[::step], floor_m[::step], prior)
    kept = np.abs(np.log(floor_m / curve.apply(predicted))) < 2 * TOLERANCE
    if np.count_nonzero(kept) < MIN_SHARE * dip.size:
        return None
    floor = _in_patches(grid, cells[kept], floor_m[kept])
    columns = _turned(floor.mask, turns).any(axis=0)
    return floor if np.count_nonzero(columns) >= MIN_WIDTH * columns.size else None


def _turned(cells: np.ndarray, turns: int) -> np.ndarray:
    return cells[::-1, ::-1] if turns % 4 == 2 else np.rot90(cells, turns)  # which is slow for the usual case


def _recedes(inverse: np.ndarray) -> bool:
    """Whether a tenth of the columns, NaN where they are not level, lead away from the camera."""
    return bool(np.mean(np.fmax.reduce(inverse) > MIN_RECESSION * np.fmin.reduce(inverse)) >= 0.1)


@compiled
def _level_cells(inverse: Floats2, across: Floats1, down: Floats1, downward: Doubles1, dip: Floats2) -> Bools2:
    """The cells on level surfaces. A plane's inverse depth is linear in the ray, with its normal as coefficients."""
    height, width = inverse.shape
    level = np.zeros((height, width), np.bool_)
    for row in range(height):
        above = min(max(row - 1, 0), height - 3)
        for column in range(width):
            if not dip[row, column] > MIN_DIP:
                continue
            left = min(max(column - 1, 0), width - 3)
            x = (inverse[row, left + 2] - inverse[row, left]) / (across[left + 2] - across[left])
            y = (inverse[above + 2, column] - inverse[above, column]) / (down[above + 2] - down[above])
            z = inverse[row, column] - x * across[column] - y * down[row]
            facing = downward[0] * x + downward[1] * y + downward[2] * z
            is_level = facing > _LEAST_FACING * math.sqrt(x * x + y * y + z * z)
            level[row, column] = is_level and facing * dip[row, column] < MAX_STEEPNESS * inverse[row, column]
    return level


def _lowest_surface(predicted: np.ndarray, floor_m: np.ndarray, prior: Prior) -> Curve:
    """The curve that makes the lowest level surface the floor, by a vote. Any other would leave cells underground."""
    candidates = Candidates(predicted, floor_m, prior)
    return candidates.curve(*_vote(candidates.errors(STRETCHES), STRETCHES, prior.penalties(STRETCHES), _VOTE_TABLE))


@compiled
def _vote(errors: Floats2, stretches: Floats1, penalties: Floats1, table: Floats2) -> tuple[float, float]:
    """The stretch and the log gain that win. Each cell votes in the bin of its error."""
    voters, best_score, stretch, log_gain = errors.shape[1], -1e9, 1.0, 0.0
    for row in range(len(stretches)):
        centre = 0.0
        for voter in range(voters):
            centre += errors[row, voter] / voters
        width = _BIN * math.sqrt(stretches[row])  # or a curve that flattens everything would gather the most votes
        scores = np.zeros(_BINS, np.float32)
        for voter in range(voters):
            place = (errors[row, voter] - centre) / width + _BINS / 2
            worths = table[int(min(place, _BINS - 1)) if place > 0 else 0]
            for each in range(_BINS):
                scores[each] += worths[each]
        for each in range(_BINS):
            score = scores[each] / voters - PRIOR_WEIGHT * penalties[row]
            if score > best_score:
                best_score, stretch, log_gain = score, stretches[row], centre + (each + 0.5 - _BINS / 2) * width
    return stretch, log_gain


def _in_patches(grid: Grid, cells: np.ndarray, floor_m: np.ndarray) -> Floor:
    patches, count = _patches(cells, np.log(floor_m), grid.depth.shape[1])
    means = _means(grid.places_and_rays.take(cells, axis=1), patches, count).T
    mask = np.zeros(grid.depth.shape, bool)
    mask.put(cells, True)
    return Floor(mask, cells, patches, means[:, :2], means[:, 2:])


@compiled
def _patches(cells: Ints1, log_m: Floats1, width: int) -> tuple[Ints1, int]:
    """Each cell's patch, and the number of patches. Those that have no cell are not counted."""
    nearest = farthest = log_m[0]
    for each in log_m:
        nearest, farthest = min(nearest, each), max(farthest, each)
    numbers, patches, count = np.full(_BANDS * _STRIPS, -1), np.empty(len(cells), np.int64), 0
    for i in range(len(cells)):
        band = int((log_m[i] - nearest) * _BANDS / (farthest - nearest + 1e-3))
        patch = band * _STRIPS + cells[i] % width * _STRIPS // width
        if numbers[patch] < 0:
            numbers[patch], count = count, count + 1
        patches[i] = numbers[patch]
    return patches, count


@compiled
def _means(values: Floats2, patches: Ints1, count: int) -> Floats2:
    means, sizes = np.zeros((len(values), count), np.float32), np.zeros(count, np.float32)
    for i, patch in enumerate(patches):
        sizes[patch] += 1
        for row in range(len(values)):
            means[row, patch] += values[row, i]
    for row in range(len(values)):
        for patch in range(count):
            means[row, patch] /= sizes[patch]
    return means
