"""Seeded rooms made of boxes, each with one hazard. The robot starts at negative x, and the hazard begins at x = 0."""

import colorsys
import math
from dataclasses import dataclass, replace

import numpy as np

HAZARDS = "wall", "box", "low_box", "leg", "overhang", "person", "drop"
FLOORS = "tiles", "planks", "carpet", "plain", "glossy"
NO_HAZARD = "none"
ROOM_BEHIND_M, CEILING_M = 4.5, 2.6


@dataclass(frozen=True)
class Surface:
    colour: tuple[float, float, float]
    contrast: float  # of its pattern; near 0 is plain paint
    grain_m: float  # the pattern repeats after this far


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    length: float
    width: float
    bottom: float
    top: float
    surface: Surface
    yaw: float = 0.0
    speed_y: float = 0.0

    def at(self, time_s: float) -> "Box":
        return replace(self, y=self.y + self.speed_y * time_s) if self.speed_y else self

    def local(self, points: np.ndarray) -> np.ndarray:
        """Nx2 points of the world in the box's own axes."""
        return (points - (self.x, self.y)) @ turn(self.yaw)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """From Nx2 points to the box's footprint; 0 inside it."""
        return np.hypot(*np.maximum(np.abs(self.local(points)) - (self.length / 2, self.width / 2), 0).T)

    def ranges(self, origin: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """From a point to the footprint along each direction; inf where it misses."""
        rays = np.column_stack([np.cos(angles - self.yaw), np.sin(angles - self.yaw)]) + 1e-12
        half = np.array([self.length, self.width]) / 2
        crossings = np.stack([(side - self.local(origin)) / rays for side in (-half, half)])
        enters, leaves = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
        return np.where((enters <= leaves) & (leaves > 0), np.maximum(enters, 0), np.inf)


@dataclass(frozen=True)
class Room:
    hazard: str
    floor: str
    hazards: tuple[Box, ...]  # for a drop, the hole
    furniture: tuple[Box, ...]  # with the walls
    ceiling: Box
    floors: tuple[Box, ...]
    mats: tuple[Box, ...]  # flat, and safe to drive over
    floor_yaw: float
    joints_m: tuple[float, float]  # between tiles or planks; 0 for none
    chequer: float  # how much every other tile's brightness differs
    gloss: float
    lamp: tuple[float, float, float]
    shadow: float
    light: float
    seed: int

    def solids(self, time_s: float) -> list[Box]:
        hazards = () if self.hazard == "drop" else self.hazards
        return [box.at(time_s) for box in (*hazards, *self.furniture)]

    def obstacles(self, time_s: float) -> list[Box]:
        return [box.at(time_s) for box in (*self.hazards, *self.furniture)]


def turn(yaw: float) -> np.ndarray:
    return np.array([[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]])


def make_room(seed: int, hazard: str, floor: str, lens_height_m: float) -> Room:
    random = np.random.default_rng([seed, 1])
    uniform = random.uniform
    left, right, end = uniform(1.3, 2.6), uniform(1.3, 2.6), uniform(3.0, 5.0)
    paint = _surface(random, plain=random.random() < 0.4)
    furniture = [
        Box(0, left + 0.1, 14, 0.2, -1, CEILING_M, paint),
        Box(0, -right - 0.1, 14, 0.2, -1, CEILING_M, paint),
        Box(end + 0.1, 0, 0.2, 8, -1, CEILING_M, _surface(random, plain=random.random() < 0.4)),
        Box(-ROOM_BEHIND_M, 0, 0.2, 8, -1, CEILING_M, paint),
    ]
    for _ in range(7):
        width, side = uniform(0.3, 0.6), random.choice([left, -right])
        y, top = side - math.copysign(width / 2, side), uniform(0.4, 2.0)
        furniture.append(Box(uniform(-2, end), y, uniform(0.4, 1.0), width, -1, top, _surface(random)))

    plain = floor == "plain" or (floor == "glossy" and random.random() < 0.5)
    ground = _surface(random, plain, saturation=0.35)
    hazards = _hazards(random, hazard, lens_height_m, ground)
    floors = [Box(0, 0, 20, 20, -1, 0, ground)]
    if hazard == "drop":
        [hole] = hazards
        below = ground if random.random() < 0.7 else _surface(random)
        floors = [replace(hole, x=-hole.x, y=-hole.y, bottom=-1, top=0), replace(hole, bottom=-1, surface=below)]
    mats = []
    if random.random() < 0.25:
        x = uniform(-0.5, 1.0) if hazard == NO_HAZARD else uniform(-1.5, -1.0)
        mats.append(Box(x, uniform(-0.4, 0.4), 0.6, 0.9, 0, 0.002, _surface(random), uniform(-0.5, 0.5)))
    tile_m = uniform(0.25, 0.6)
    joints = {"tiles": (tile_m, tile_m), "glossy": (tile_m, tile_m), "planks": (1.2, uniform(0.1, 0.2))}
    return Room(
        hazard,
        floor,
        tuple(hazards),
        tuple(furniture),
        Box(0, 0, 20, 20, CEILING_M, CEILING_M + 0.1, Surface((0.9, 0.9, 0.9), 0.02, 1)),
        tuple(floors),
        tuple(mats),
        floor_yaw=random.choice([0, math.pi / 2, uniform(0, math.pi)]),
        joints_m=joints.get(floor, (0, 0)),
        chequer=0.6 if floor == "tiles" and tile_m > 0.42 else 0,
        gloss=uniform(0.3, 0.6) if floor == "glossy" else 0,
        lamp=(uniform(-3, 2), uniform(-1, 1), 2.4),
        shadow=random.choice([0, uniform(0.15, 0.45)]),
        light=random.choice([1, 1, 0.7, 0.4]),
        seed=seed,
    )


def _surface(random: np.random.Generator, plain: bool = False, saturation: float = 0.55) -> Surface:
    colour = colorsys.hsv_to_rgb(random.random(), random.uniform(0.03, saturation), random.uniform(0.35, 0.85))
    return Surface(colour, 0.015 if plain else random.uniform(0.04, 0.18), random.uniform(0.8, 2.5))


def _hazards(random: np.random.Generator, hazard: str, lens_height_m: float, ground: Surface) -> list[Box]:
    uniform = random.uniform
    surface = _surface(random, plain=random.random() < 0.25)
    if random.random() < 0.2:
        surface = replace(surface, colour=ground.colour)
    y, yaw = uniform(-0.1, 0.1), random.choice([0, uniform(-0.5, 0.5)])

    def box(length: float, width: float, bottom: float, top: float, y: float = y) -> Box:
        return Box(length / 2 * math.cos(yaw), y + length / 2 * math.sin(yaw), length, width, bottom, top, surface, yaw)

    if hazard == "wall":
        return [box(0.2, 9, 0, CEILING_M)]
    if hazard == "box":
        return [box(uniform(0.2, 0.4), uniform(0.2, 0.5), 0, uniform(0.15, 0.4))]
    if hazard == "low_box":
        return [box(uniform(0.15, 0.3), uniform(0.15, 0.4), 0, random.choice([0.05, 0.06, 0.08, 0.1]))]
    if hazard == "leg":
        side = random.choice([0.03, 0.03, 0.05])
        return [box(side, side, 0, uniform(0.45, 1.2))]
    if hazard == "overhang":
        bottom = float(np.clip(lens_height_m + uniform(-0.15, 0.1), 0.12, 0.6))
        return [box(uniform(0.3, 0.6), uniform(1.0, 2.0), bottom, bottom + uniform(0.05, 0.3))]
    if hazard == "person":
        speed = random.choice([-1, 1]) * uniform(0.25, 0.5)
        y = -speed * uniform(3.6, 4.8)  # they cross when the robot is within a metre
        legs = [replace(box(0.12, 0.12, 0, 0.9, y + side), x=0.06 + side / 2) for side in (-0.12, 0.12)]
        return [replace(part, speed_y=speed, yaw=0) for part in (*legs, replace(box(0.24, 0.36, 0.9, 1.7, y), x=0.06))]
    if hazard == "drop":
        return [replace(box(20, 30, -1, -random.choice([0.1, 0.15, 0.18, 0.4]), 0), surface=ground)]
    return []
