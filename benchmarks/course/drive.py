"""A robot drives through rendered rooms by the scan alone. It needs `pip install moderngl`.

python benchmarks/course/drive.py

In each room it starts from rest, 2.5 m from a hazard, and goes on while `clearance_m` is over 0.3 m.
A stop is needless if 1 m is free. Of the frames within 1 m of a hazard, one claims room past it if its clearance is
25% + 5 cm too long. Of the frames with 1.5 m free, the last column counts those whose clearance is 1 m or more.
"""

import argparse
import math
import time
from collections import Counter, defaultdict
from contextlib import closing

import numpy as np
from render import Renderer
from robot import RATE_HZ, Robot, make_camera
from world import FLOORS, HAZARDS, NO_HAZARD, Room, make_room, turn

import edge_depth

WIDTH_M, NOSE_M = 0.4, 0.1  # the robot's front is this far ahead of the lens
SPEED_M_S, STOP_M = 0.45, 0.3
START_M, GOAL_M = -2.5, 0.8
PATIENCE_S = 1.5  # a robot that stands this long has stopped for good
NEAR_M, FREE_M, ENOUGH_M = 1.0, 1.5, 1.0
KINDS = (*HAZARDS, NO_HAZARD)


def true_clearance_m(room: Room, place: np.ndarray, time_s: float) -> float:
    across = np.linspace(-WIDTH_M / 2, WIDTH_M / 2, 41)
    origins = place[:2] + across[:, None] * turn(place[2])[:, 1]
    return min(float(box.ranges(origins, place[2:]).min()) for box in room.obstacles(time_s))


def judge_frame(clearance_m: float, true_m: float) -> Counter:
    near, free = true_m <= NEAR_M, true_m >= FREE_M
    past = clearance_m > 1.25 * true_m + 0.05
    return Counter(
        near=int(near), past=int(near and past), free=int(free), enough=int(free and clearance_m >= ENOUGH_M)
    )


def set_up(seed: int) -> tuple[Room, Renderer, Robot]:
    """A room with its camera and robot. Half of the robots come in on a curve."""
    lens, mount = make_camera(seed)
    room = make_room(seed, KINDS[seed % len(KINDS)], FLOORS[seed % len(FLOORS)], mount.height_m)
    heading = (0, 0, 0.3, -0.3)[seed // len(KINDS) % 4]
    return room, Renderer(room, lens), Robot(seed, mount, (START_M, -0.7 * heading, heading))


def steer(robot: Robot) -> float:
    """Towards the room's middle line, in radians a second."""
    return -1.5 * (robot.place[2] + math.atan2(robot.place[1], 1.0))


def drive(model: edge_depth.DepthModel, seed: int, with_odometry: bool, live: bool) -> tuple[str, Counter]:
    room, renderer, robot = set_up(seed)
    mount, counts, stood_s = robot.mount, Counter(rooms=1), 0.0
    camera = edge_depth.DepthCamera(model, renderer.lens, height_m=mount.height_m, pitch_deg=mount.pitch_deg, live=live)
    started_s = time.monotonic()
    with closing(renderer):
        while robot.place[0] < GOAL_M:
            if live:
                time.sleep(max(started_s + robot.time_s - time.monotonic(), 0))
            odometry = tuple(robot.odometry) if with_odometry else None
            result = camera(renderer.picture(robot.pose, robot.time_s), timestamp_s=robot.time_s, odometry=odometry)
            clearance_m, true_m = result.scan().clearance_m(WIDTH_M), true_clearance_m(room, robot.place, robot.time_s)
            counts.update(judge_frame(clearance_m, true_m))
            if clearance_m > STOP_M:
                if true_m < NOSE_M + SPEED_M_S / RATE_HZ:
                    counts["falls" if room.hazard == "drop" else "collisions"] += 1
                    break
                robot.drive(SPEED_M_S, steer(robot))
                stood_s = 0
            elif (stood_s := stood_s + 1 / RATE_HZ) < PATIENCE_S:
                robot.drive(0)
            else:
                counts["needless"] += true_m > NEAR_M
                break
    return room.hazard, counts


def row(name: str, counts: Counter) -> str:
    shares = (
        f"{counts[part] / counts[whole]:.1%} of {counts[whole]}" if counts[whole] else ""
        for part, whole in (("past", "near"), ("enough", "free"))
    )
    return " | ".join(
        ["", name, *(str(counts[key]) for key in ("rooms", "collisions", "falls", "needless")), *shares, ""]
    ).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="nano")
    parser.add_argument("--rooms", type=int, default=360)
    parser.add_argument("--first-seed", type=int, default=2000, help="the scan's constants were chosen on 0 to 999")
    parser.add_argument("--given", nargs="+", choices=["odometry", "mount"], default=["odometry", "mount"])
    parser.add_argument("--live", action="store_true", help="in real time, with key frames on their own thread")
    parser.add_argument("--each", action="store_true", help="a row for each room too")
    args = parser.parse_args()

    with edge_depth.load(args.model, threads=1) as model:
        for given in args.given:
            print(f"\nRendered, {args.model}, with the {given}\n")
            print("| hazard | rooms | collisions | falls | needless stops | claims room past it | gives 1 m of 1.5 |")
            print("| --- " * 7 + "|")
            totals: dict[str, Counter] = defaultdict(Counter)
            for seed in range(args.first_seed, args.first_seed + args.rooms):
                hazard, counts = drive(model, seed, given == "odometry", args.live)
                totals[hazard].update(counts)
                if args.each:
                    print(row(f"{hazard}, seed {seed}", counts), flush=True)
            for name, counts in (*totals.items(), ("all", sum(totals.values(), Counter()))):
                print(row(name, counts), flush=True)


if __name__ == "__main__":
    main()
