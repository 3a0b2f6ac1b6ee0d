"""A depth map on a small grid, where corrections cost the same for every model."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.geometry import Size
from edge_depth.metrics import has_value
from edge_depth.resize import size_of


@dataclass(frozen=True)
class Grid:
    depth: np.ndarray  # float32, HxW, NaN where there is no value
    across: np.ndarray  # 1xW: each ray's x at a depth of 1
    down: np.ndarray  # Hx1: and its y
    pixels: np.ndarray  # HxW: the flat index of each cell in the whole map
    places_and_rays: np.ndarray  # a column for each cell: its x and y as shares of the picture, then its ray

    def along(self, axis: np.ndarray) -> np.ndarray:
        """How far each ray goes along an axis, given in optical axes, for each unit of depth."""
        x, y, z = axis.tolist()
        return x * self.across + (y * self.down + z)


def grid_from_depth(depth: np.ndarray, pinhole: Intrinsics, zoom: float) -> Grid:
    """A depth map on the grid. It picks pixels, so it never blends them across an edge."""
    across, down, pixels, places_and_rays = _layout(pinhole, size_of(depth), zoom)
    small = depth.take(pixels).astype(np.float32, copy=False)
    small[~has_value(small)] = np.nan
    return Grid(small, across, down, pixels, places_and_rays)


@lru_cache(64)
def _layout(pinhole: Intrinsics, size: Size, zoom: float) -> tuple[np.ndarray, ...]:
    """The rays are those of the picked pixels. Half a pixel to a cell's centre would matter near the horizon."""
    columns, rows = (_picked(side, max(round(side * zoom), 1)) for side in size)
    lens = pinhole.resized(size)
    across = ((columns - lens.cx) / lens.fx).astype(np.float32)[None]
    down = ((rows - lens.cy) / lens.fy).astype(np.float32)[:, None]
    rays = np.reshape(np.broadcast_arrays(across, down, np.float32(1)), (3, -1))
    return across, down, rows[:, None] * size[0] + columns, np.vstack([cell_places(len(rows), len(columns)), rays])


@lru_cache(16)
def cell_places(height: int, width: int) -> np.ndarray:
    """A column for each cell: its x and y as shares of the picture."""
    rows, columns = np.indices((height, width), np.float32).reshape(2, -1) + 0.5
    return np.stack([columns / width, rows / height])


def _picked(total: int, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * (total / count)).astype(np.intp)
