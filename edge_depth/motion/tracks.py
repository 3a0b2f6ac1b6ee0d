"""Finds corners, and follows them from one small grey picture to the next."""

import cv2
import numpy as np

from edge_depth.motion.flow import flow, pyramid_of
from edge_depth.resize import size_of

MAX_CORNERS = 240
SPACING = 6  # pixels between corners
HALVINGS = 2  # of the pictures, to find a corner that is far from its guess
RETURN_ERROR = 0.6  # pixels: a corner that is followed there and back must come this close to its start
_MARGIN = 3
_LEAST_STRENGTH = 2e-5  # of cv2.cornerMinEigenVal: the grain of a plain floor. Noise as strong fails the way back


def find_corners(grey: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Nx2 new corners: the best one of each free cell of a grid, so that faint parts of the picture get some too."""
    strength = cv2.cornerMinEigenVal(grey, 5)
    strength[strength < cv2.dilate(strength, np.ones((3, 3), np.uint8))] = 0
    free = np.zeros(grey.shape, np.uint8)
    free[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = 1
    occupied = np.zeros(grey.shape, np.uint8)
    occupied[taken[:, 1].astype(np.intp), taken[:, 0].astype(np.intp)] = 1
    strength *= free > cv2.dilate(occupied, np.ones((2 * SPACING - 1,) * 2, np.uint8))
    cell = max(round((grey.size / MAX_CORNERS) ** 0.5), 1)
    rows, columns = grey.shape[0] // cell, grey.shape[1] // cell
    top, left = grey.shape[0] % cell // 2, grey.shape[1] % cell // 2
    blocks = strength[top : top + rows * cell, left : left + columns * cell].reshape(rows, cell, columns, cell)
    cells = blocks.transpose(0, 2, 1, 3).reshape(rows * columns, -1)
    best = cells.max(axis=1)
    chosen = np.argsort(-best)[: max(min(MAX_CORNERS - len(taken), int((best > _LEAST_STRENGTH).sum())), 0)]
    y, x = np.divmod(cells[chosen].argmax(axis=1), cell)
    return np.column_stack([left + chosen % columns * cell + x, top + chosen // columns * cell + y]).astype(np.float32)


def follow_checked(
    before: np.ndarray, after: np.ndarray, corners: np.ndarray, guesses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where the corners of `before` are in `after`, and which were found and also lead back to where they were.

    The earlier picture is first bent to fit the guesses, since a turn or a near floor changes a corner's shape.
    """
    in_view = is_inside(guesses, after)
    bend = cv2.findHomography(corners[in_view], guesses[in_view])[0] if in_view.sum() >= 8 else None
    if bend is not None:
        before = cv2.warpPerspective(
            before, bend, size_of(after), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        corners = cv2.perspectiveTransform(corners[None], bend)[0]
    earlier, later = (pyramid_of(_without_shading(each), HALVINGS) for each in (before, after))
    found = flow(earlier, later, corners, guesses)
    back = flow(later, earlier, found, found + corners - guesses)
    is_back = is_inside(back, before) & (np.linalg.norm(back - corners, axis=1) < RETURN_ERROR)
    return found, is_inside(found, after) & is_back


def is_inside(pixels: np.ndarray, picture: np.ndarray) -> np.ndarray:
    (x, y), (height, width) = pixels.T, picture.shape
    return (x >= 1) & (x <= width - 2) & (y >= 1) & (y <= height - 2)


def _without_shading(grey: np.ndarray) -> np.ndarray:
    """Takes out broad changes of brightness, such as those of a camera's automatic exposure."""
    return cv2.addWeighted(grey, 1.5, cv2.blur(grey, (21, 21)), -1.5, 128)
