"""The host's own work for a robot's frame, with the GPU back end on a driver that does nothing. It is no GPU's time.

DRIVE is a folder of frames with a camera file that has a mount, and poses.txt: course/record.py renders some. Its
frames are enlarged, bent by a lens and given as NV12. The network's outputs are made on the CPU beforehand.

The rows for the CPU back end run the real network on one thread, and leave out its time and the resize's.

An older checkout that has no DepthCamera runs every row too, with the same pauses, but cannot use the poses.
The imports inside functions are of what an older checkout, which runs this file too, may lack.

python benchmarks/host.py DRIVE --against ../an-older-checkout
"""

import argparse
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from null_gpu import NullGpu

import edge_depth
from edge_depth.cli import options
from edge_depth.media.pixels import encode_frame

DISTORTION, ZOOM = (-0.2, 0.05, 0, 0, 0), 1.1
MAP_FRAMES, FRAME_S = 8, 0.1
SENSOR_NOISE = 2  # grey levels, in the frames of a camera that stands
LIVE_PAUSE_S = 0.02  # between live frames, or the key frames' thread could not keep up as it does with a camera
MAPS = {
    "depth": lambda result: result.depth,
    "uncertainty": lambda result: result.uncertainty,
    "millimetres": lambda result: result.millimetres(),
    "colours": lambda result: result.colours(),
    "points": lambda result: result.points(),
}
BYTES_PER_PIXEL = {"depth": 4, "uncertainty": 4, "millimetres": 2, "colours": 3, "points": 12}


@dataclass(frozen=True)
class Case:
    mount: bool = True
    poses: bool = False
    view: str = "driving"  # or "standing"
    live: bool = False  # key frames then have a thread of their own, which is not counted
    motion: bool = True  # if not, it still runs, but is not counted
    on_cpu: bool = False
    map: str | None = None  # only the making of this map is timed
    copy: bool = False  # or in its place, one copy of as many bytes


CASES = {
    "lens and warnings": Case(mount=False),
    "lens, mount, warnings and scan": Case(),
    "the same, live: the frames' thread": Case(live=True),
    "the same with poses": Case(poses=True),
    "the same with poses, live: the frames' thread": Case(poses=True, live=True),
    "lens, mount, warnings and scan, standing still": Case(view="standing"),
    "CPU back end: correction, warnings and scan, without motion": Case(motion=False, on_cpu=True),
    "the same with motion, live: the frames' thread": Case(live=True, on_cpu=True),
    **{f"added by full-size {name}": Case(map=name) for name in MAPS},
    **{f"a copy of {name}": Case(map=name, copy=True) for name in MAPS},
}


def record(drive, model_name, size, frame_count):
    """All that a worker needs, in plain types, since it may run another release."""
    from edge_depth.camera.undistort import ray_slopes
    from edge_depth.datasets.dataset import open_dataset
    from edge_depth.resize import pad_input
    from edge_depth.runtime.view import view_of

    dataset = open_dataset([drive], depth="ignored")
    samples = list(dataset.select(range(min(len(dataset), frame_count))))
    pinhole, mount = samples[0].intrinsics, samples[0].mount
    if not (pinhole and mount):
        sys.exit(f"{drive} has no lens or no mount in its camera file")
    large = pinhole.resized(size)
    lens = replace(large, fx=ZOOM * large.fx, fy=ZOOM * large.fy, distortion_model="plumb_bob", distortion=DISTORTION)
    positions = (ray_slopes(lens) * (pinhole.fx, pinhole.fy) + (pinhole.cx, pinhole.cy)).astype(np.float32)
    bent = [
        cv2.remap(each.image, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for each in samples
    ]
    random = np.random.default_rng(0)
    noises = (SENSOR_NOISE * random.standard_normal(bent[0].shape, np.float32) for _ in samples)
    views = {"driving": bent, "standing": [cv2.add(bent[0], noise, dtype=cv2.CV_8U) for noise in noises]}
    frames = {view: [encode_frame(picture, "nv12") for picture in pictures] for view, pictures in views.items()}
    with edge_depth.load(model_name, backend="cpu", precision="fp32", intrinsics=lens) as model:
        box = view_of(model.card, model.card.input_size, size, lens).input_box

        def tensors_of(frame):
            image = pad_input(model.card, box, model(frame, pixel_format="nv12").prediction.rgb)
            return {"image": image, **model.infer(image)}

        tensors = {view: [*map(tensors_of, each)] for view, each in frames.items()}
    return {
        "model": model_name,
        "card": model.card.to_dict(),
        "lens": (lens.fx, lens.fy, lens.cx, lens.cy, *size, "plumb_bob", DISTORTION),
        "mount": {"height_m": mount.height_m, "pitch_deg": mount.pitch_deg, "roll_deg": mount.roll_deg},
        "frames": frames,
        "tensors": tensors,
        "poses": [pose_of(line) for line in np.loadtxt(Path(drive) / "poses.txt")],
    }


def pose_of(line):
    pose, sine = np.eye(4), np.linalg.norm(line[4:7])
    pose[:3, :3] = cv2.Rodrigues(line[4:7] * 2 * np.arctan2(sine, line[7]) / (sine or 1))[0]
    pose[:3, 3] = line[1:4]
    return pose


def frame_timers(gpu, recorded):
    """For each case, a call that gives the next frame's seconds, to the drive's end and back."""
    from edge_depth.card import card_from_dict
    from edge_depth.runtime.model import DepthModel

    card, has_camera = card_from_dict(recorded["card"], "the recording"), hasattr(edge_depth, "DepthCamera")
    gpu_model = DepthModel(gpu.backend(card, recorded["tensors"]["driving"][0]), card)
    cpu_model = edge_depth.load(recorded["model"], backend="cpu", precision="fp32", threads=1)
    cpu_model._backend.submit = partial(gpu.untimed, cpu_model._backend.submit)

    def timer_for(case):
        model = cpu_model if case.on_cpu else gpu_model
        frames, blocks = recorded["frames"][case.view], [*map(gpu.block_of, recorded["tensors"][case.view])]
        settings = {"intrinsics": edge_depth.Intrinsics(*recorded["lens"]), **(recorded["mount"] if case.mount else {})}
        camera = edge_depth.DepthCamera(model, **settings, live=case.live) if has_camera else None
        if camera and not case.motion:
            leave_out_motion(camera, gpu)
        memory = None if has_camera else model.new_memory()
        make_map = copier(case.map, settings["intrinsics"].size) if case.copy else MAPS.get(case.map)
        order = enumerate(itertools.cycle([*range(len(frames) - 1), *range(len(frames) - 1, 0, -1)]))

        def timer():
            count, number = next(order)
            gpu.answer_with(blocks[number])
            pose, start_s = {"pose": recorded["poses"][number]} if case.poses else {}, gpu.thread_time_s()
            if camera:
                result = camera(frames[number], pixel_format="nv12", timestamp_s=count * FRAME_S, **pose)
            else:
                result = model(frames[number], pixel_format="nv12", memory=memory, **settings)
            _ = result.warnings, case.mount and result.scan()
            if case.map:
                start_s = gpu.thread_time_s()
                make_map(result)
            taken_s = gpu.thread_time_s() - start_s
            time.sleep(LIVE_PAUSE_S * case.live)
            return taken_s

        return timer

    return {name: timer_for(case) for name, case in CASES.items()}


def leave_out_motion(camera, gpu):
    """A camera makes a new motion stage whenever it is reset, as it is at its first frame."""

    def reset():
        type(camera).reset(camera)
        camera._motion = partial(gpu.untimed, camera._motion)

    camera.reset = reset


def serve(recording):
    """Answers each case on stdin with the mean milliseconds of its next frames."""
    cv2.setNumThreads(1)
    timers = frame_timers(NullGpu(), recorded := pickle.loads(recording.read_bytes()))
    for name in map(str.strip, sys.stdin):
        frames = len(recorded["frames"]["driving"][: MAP_FRAMES if CASES[name].map else None])
        print(1000 * np.mean([timers[name]() for _ in range(frames)]), flush=True)


def copier(name, size):
    source, target = np.ones((2, size[0] * size[1] * BYTES_PER_PIXEL[name]), np.uint8)
    return lambda result=None: np.copyto(target, source)


def measure(recording, checkouts, rounds):
    """Median milliseconds by (checkout, case). The checkouts take turns, and the first round only warms up."""
    times_ms = {}
    with ExitStack() as stack:
        command, pipes = [sys.executable, __file__, recording, "--serve"], {"stdin": -1, "stdout": -1, "text": True}
        environments = [{**os.environ, "PYTHONPATH": str(each), "OPENBLAS_NUM_THREADS": "1"} for each in checkouts]
        workers = [stack.enter_context(subprocess.Popen(command, env=each, **pipes)) for each in environments]
        for _, case, (number, worker) in itertools.product(range(rounds + 1), CASES, enumerate(workers)):
            print(case, file=worker.stdin, flush=True)
            times_ms.setdefault((number, case), []).append(float(worker.stdout.readline()))
    return {key: np.median(taken[1:]) for key, taken in times_ms.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("drive", type=Path)
    parser.add_argument("--model", default="nano")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another release, to measure in turn")
    parser.add_argument("--size", type=options.size, default=(1640, 1232))
    parser.add_argument("--frames", type=int, default=30, help="of the drive, in each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.drive)

    from speed_tables import print_table

    checkouts = [Path(__file__).parents[1], *filter(None, [args.against])]
    with tempfile.TemporaryDirectory() as folder:
        (recording := Path(folder) / "recording").write_bytes(
            pickle.dumps(record(args.drive, args.model, args.size, args.frames))
        )
        ms = measure(recording, checkouts, args.rounds)
    rows = []
    for name, case in CASES.items():
        if case.copy:
            continue
        here, there = ms[0, name], ms.get((1, name))
        compared = [f"{there:.2f}", f"{here / there:.2f}"] if there else ["", ""]
        copies = ["", ""]
        if case.map:
            repeated_s = np.median(timeit.repeat(copier(case.map, args.size), timer=time.thread_time, number=1))
            copies = [f"{ms[0, f'a copy of {case.map}']:.2f}", f"{1000 * repeated_s:.2f}"]
        rows.append([name, f"{here:.2f}", *compared, *copies])
    print(f"{args.model}, NV12 at {args.size[0]}x{args.size[1]}.")
    print("The host's work on a driver that does nothing. No GPU's time.\n")
    copies = ["one copy of that map, in its place", "the same copy, repeated in the cache"]
    print_table(["ms of one core", "this checkout", "the other", "ratio", *copies], rows)


if __name__ == "__main__":
    main()
