"""What the warnings, the floor and anchors cost a frame on one core, in CPU time.

python benchmarks/correction.py DRIVE ..., with measured depth and a mount in each camera file.
host.py times them together with the scan, and against an older release.
"""

import argparse
import time
from collections import defaultdict

import cv2
import numpy as np

import edge_depth
from edge_depth.datasets.dataset import open_dataset
from edge_depth.measure.evaluate_runs import without_mount
from edge_depth.measure.evaluate_sensors import SimulatedSensor
from edge_depth.scene.correction import Corrector
from edge_depth.scene.warnings import is_blind


def sides(model, sample, correctors):
    """Each side has a corrector of its own, which sees the drive's frames in order."""
    raw = model(sample.image, without_mount(sample.camera)).prediction
    zones = SimulatedSensor("zones").anchors(sample.depth_m, sample.intrinsics, sample.mount, np.random.default_rng(0))
    cloud = np.float32([*zones, *(zones * (1, 1, -1))]).repeat(800, axis=0)  # half of it behind the camera
    maps, relative = (raw.depth, raw.uncertainty, raw.rgb, raw.intrinsics), not raw.in_metres

    def side(corrector, mount=None, anchors=None):
        return lambda: corrector(*maps, relative=relative, mount=mount, anchors=anchors)

    return {
        "the check for blindness": lambda: is_blind(raw.rgb),
        "the floor": side(correctors[0], sample.mount),
        "the floor, in a single picture": side(Corrector(), sample.mount),
        "8x8 zones": side(correctors[1], anchors=zones),
        "the floor and 8x8 zones": side(correctors[2], sample.mount, zones),
        "the floor and 100,000 points": side(correctors[3], sample.mount, cloud),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drives", nargs="+")
    parser.add_argument("--model", default="nano")
    args = parser.parse_args()

    cv2.setNumThreads(1)
    times_ms = defaultdict(list)
    with edge_depth.load(args.model, backend="cpu", threads=1) as model:
        blank = np.zeros((1, model.card.input_height, model.card.input_width, 3), np.uint8)
        for drive in args.drives:
            dataset, correctors = open_dataset([drive], depth="required"), defaultdict(Corrector)
            for sample in dataset.select(range(len(dataset))):
                if not (sample.mount and sample.intrinsics):
                    raise SystemExit(f"{sample.name} has no mount or no lens in its camera file")
                for name, side in sides(model, sample, correctors).items():
                    model.infer(blank)  # which empties the caches, as it does before every real frame
                    started_s = time.thread_time()
                    side()
                    times_ms[name].append(1000 * (time.thread_time() - started_s))
    print("| work | mean ms | 95th percentile |\n| --- | --- | --- |")
    for name, times in times_ms.items():
        print(f"| {name} | {np.mean(times):.2f} | {np.quantile(times, 0.95):.2f} |")


if __name__ == "__main__":
    main()
