"""The teacher: `small`'s decoder behind DINOv2-large. It gives the photographs their depth."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import large
import numpy as np
from lessons import COMMON, Lessons, drawn_views, fit
from sources import NYU, PHOTOGRAPH_SOURCE, PHOTOGRAPHS, STORED_FOR, Frames, draw_weights, read_sources

from edge_depth.datasets.dataset import open_dataset
from edge_depth.datasets.options import ReadOptions
from edge_depth.loading import load
from edge_depth.progress import progress
from edge_depth.resize import size_of
from edge_depth.training import checkpoints
from edge_depth.training.data import label
from edge_depth.training.frames import load_arrays, prepare_frames, save_arrays
from edge_depth.training.model import build_model, card_of, network_of, predict_function
from edge_depth.training.views import plain_views, shuffle, with_tokens

TEACHER = replace(
    COMMON,
    size=large.SIZE,
    skip=("patches", "summary"),
    augmentation=replace(COMMON.augmentation, gentle_share=0.2, whole_share=0.7, low_share=0.12, roll_rad=0.3),
    epochs=4,
    least_epoch_views=4000,
    seed=5,
)
DRAWN_VIEWS = 1800  # beside a plain one of each NYU frame
# The draft's share of a label. Two models err less than either, and the draft has the finer grid.
DRAFT_SHARE, DRAFT_SHARE_OF_DETAIL, DETAIL_PIXELS = 0.25, 0.7, 4.0
TAUGHT_WIDTH = 128  # components of the last tokens


def drafted_photographs(data: Path, work: Path) -> Frames:
    frames = []
    with load(work / "draft.onnx", precision="fp32") as draft:
        for folder in PHOTOGRAPHS:
            photos = open_dataset([data / "unlabelled" / folder], ReadOptions(), depth="optional")
            frames += prepare_frames(photos, work / "frames" / folder, STORED_FOR, partial(label, draft))
    return [(PHOTOGRAPH_SOURCE, replace(frame, scene=str(frame.path), camera=None)) for frame in frames]


def taught_sources(data: Path, work: Path) -> tuple[Frames, Frames]:
    """As `read_sources`, with the photographs. They and NYU's frames come first, and hold the tokens as "taught"."""
    training, left_out = read_sources(data, work / "frames")
    frames = [each for each in training if each[0].folder == NYU] + drafted_photographs(data, work)
    taught = [(source, replace(frame, path=work / "taught" / f"{n}.npz")) for n, (source, frame) in enumerate(frames)]
    if not taught[-1][1].path.exists():
        teach(frames, training, left_out, work)
    return taught + [each for each in training if each[0].folder != NYU], left_out


def teach(frames: Frames, training: Frames, left_out: Frames, work: Path) -> None:
    """Trains the teacher, and writes its copies of `frames`."""
    encoder, card, run = large.LargeEncoder(), card_of(TEACHER), work / "teacher"
    nyu = sum(frame.measured for _, frame in frames)
    pictures = plain_views([frame for _, frame in frames], card)
    plain = with_tokens(pictures, len(frames), encoder, run / "plain")
    held = with_tokens(plain_views([frame for _, frame in left_out], card), len(left_out), encoder, run / "left_out")
    view, origin = drawn_views(TEACHER, training)
    drawn = with_tokens(view, DRAWN_VIEWS, encoder, run / "drawn")
    weights = draw_weights(frames[:nyu])
    order = shuffle(np.r_[weights / weights.mean(), np.ones(DRAWN_VIEWS)], TEACHER.seed)

    def lesson(number):
        if (chosen := order(number)) < nyu:
            return plain(chosen) | {"scale_forgiven": np.float32(0)}
        return drawn(chosen - nyu) | {"scale_forgiven": origin(chosen - nyu)["scale_forgiven"]}

    fit(TEACHER, Lessons(lesson, [], left_out, held, encoder), run)
    factor = checkpoints.read_best(run, into=(model := build_model(TEACHER, encoder))).scores["depth_factor"]
    predict = predict_function(model, network_of(TEACHER))
    centre, axes = components(np.array([last_tokens(plain(number)) for number in range(0, len(frames), 10)]))
    for number, (_, frame) in enumerate(progress(frames, "teaching")):
        own, seen = load_arrays(frame.path), plain(number)
        if not frame.measured:
            own["depth"] = blend(predict(seen)[0].numpy()[0, ..., 0] * np.float32(factor), own["depth"])
        taught = ((last_tokens(seen) - centre) @ axes).reshape(large.ROWS, large.COLUMNS, -1)
        save_arrays(work / "taught" / f"{number}.npz", own | {"taught": taught.astype(np.float16)})


def last_tokens(view: dict[str, np.ndarray]) -> np.ndarray:
    return view["tokens"][1:, -large.WIDTH :].astype(np.float32)


def components(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each place's mean token, and the directions in which neighbours most vary together.

    Principal components would be mostly a token's place and its patch's own noise, and neither moves with a crop.
    """
    grid = (tokens - tokens.mean(0)).reshape(-1, large.ROWS, large.COLUMNS, large.WIDTH)
    together = np.tensordot(grid[:, 1:, 1:], grid[:, :-1, :-1], ((0, 1, 2), (0, 1, 2)))
    return tokens.mean(0), np.linalg.eigh(together + together.T)[1][:, -TAUGHT_WIDTH:]


def blend(teacher_m: np.ndarray, draft_m: np.ndarray) -> np.ndarray:
    teacher = cv2.resize(np.log(teacher_m), size_of(draft_m))
    apart = np.log(draft_m) - teacher
    coarse = cv2.GaussianBlur(apart, (0, 0), DETAIL_PIXELS)
    return np.exp(teacher + DRAFT_SHARE * coarse + DRAFT_SHARE_OF_DETAIL * (apart - coarse))
