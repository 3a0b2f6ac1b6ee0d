"""Choosing frames: three separate sets, spread over all the data."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from edge_depth.cache import cache_key

T = TypeVar("T")

TURNS = ("calibrate", "check", "search", "calibrate", "calibrate", "calibrate")
MIN_TO_SPLIT = len(TURNS)
ALIKE = 0.9  # the correlation of two thumbnails


@dataclass(frozen=True)
class Split:
    calibrate: list[int]
    search: list[int]
    check: list[int]


def frame_key(image: np.ndarray) -> str:
    return cache_key(image.tobytes())


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most so many, evenly from first to last."""
    count = min(most, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def split_frames(scenes: Sequence[str | None], most: int) -> Split:
    """At most `most` frames in all. Whole scenes go to one set; where they are unknown, stretches of time do."""
    total = len(scenes)
    if total < MIN_TO_SPLIT:
        return Split(list(range(total)), [], [])
    stretches = min(max(total // 48, 1), 10) * len(TURNS)
    by_time: list[object] = [index * stretches // total for index in range(total)]
    groups = [scene or stretch for scene, stretch in zip(scenes, by_time, strict=True)]
    if len(set(groups)) < 3:
        groups = by_time
    # Largest first, so that one long scene is calibrated on and not held back.
    sizes = Counter(groups)
    order = sorted(sizes, key=lambda group: -sizes[group] if isinstance(group, str) else 0)
    role = {group: TURNS[turn % len(TURNS)] for turn, group in enumerate(order)}
    pools = {name: [index for index, group in enumerate(groups) if role[group] == name] for name in TURNS}
    search, check = spread(pools["search"], max(most // 8, 1)), spread(pools["check"], max(most * 3 // 16, 1))
    return Split(spread(pools["calibrate"], most - len(search) - len(check)), search, check)


def count_distinct(images: Iterable[np.ndarray], enough: int = 256) -> int:
    """How many pictures are unlike all before them, counting no further than `enough`."""
    kept: list[np.ndarray] = []
    for image in images:
        thumbnail = cv2.resize(image, (16, 12), interpolation=cv2.INTER_AREA).mean(-1).ravel()
        thumbnail -= thumbnail.mean()
        size = np.linalg.norm(thumbnail)
        if size > 1 and all(other @ thumbnail < ALIKE * size for other in kept):
            kept.append(thumbnail / size)
        if len(kept) == enough:
            break
    return max(len(kept), 1)
