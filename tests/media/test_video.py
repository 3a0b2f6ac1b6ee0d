import pickle
from contextlib import closing, suppress
from functools import cache

import av
import cv2
import numpy as np
import pytest

from benchmarks.live_rig import number_in
from edge_depth.errors import EdgeDepthError
from edge_depth.media.pixels import LUMA_WEIGHTS
from edge_depth.media.video import Video
from tests.media.made import FPS, encode, moving

COUNT = 90
KINDS = {
    "h264.mkv": "libx264",
    "h264.ts": "libx264",
    "h264.m2ts": "libx264",
    "hevc.mkv": "libx265",
    "hevc.ts": "libx265",
    "mpeg2.ts": "mpeg2video",
    "vp9.webm": "libvpx-vp9",
    "mjpeg.mkv": "mjpeg",
    "h264.mp4": "libx264",
    "h264.avi": "libx264",
    "mpeg4.avi": "mpeg4",
    "h264.flv": "libx264",
    "bare.h264": "libx264",
}
STAMPED = [name for name in KINDS if name.endswith((".mkv", "ts", ".webm"))]


def read(path):
    with closing(Video(path)) as video:
        return {frame.number: frame for frame in video}, video.damaged


def shown(frames):
    return [number_in(frame.picture.bgr[:16, :32]) for frame in frames.values()]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("videos"), [moving(number) for number in range(COUNT)]
    short_clusters = {"cluster_time_limit": "200"}  # FFmpeg gives up the rest of a damaged one
    options = {"h264.mp4": {"movflags": "faststart"}, "mjpeg.mkv": short_clusters, "vp9.webm": short_clusters}
    return cache(lambda name: encode(folder / name, frames, KINDS[name], **options.get(name, {})))


def spoil(path, folder, how, seed):
    content, random = path.read_bytes(), np.random.default_rng(seed)
    start, length = int(len(content) * random.uniform(0.3, 0.6)), len(content) // 10
    filler = {"zeros": bytes(length), "noise": random.bytes(length), "gap": b""}[how]
    (folder / path.name).write_bytes(content[:start] + filler + content[start + length :])
    return folder / path.name


@pytest.mark.parametrize("name", KINDS)
def test_a_sound_video_gives_every_frame_at_its_time_in_its_own_format(sound, name, caplog):
    frames, damaged = read(sound(name))
    assert (shown(frames), list(frames), damaged, caplog.text) == ([*range(COUNT)], [*range(COUNT)], 0, "")
    assert [frame.time_s for frame in frames.values()] == pytest.approx(np.arange(COUNT) / FPS, abs=2e-3)
    assert frames[0].picture.pixel_format == "i420"


@pytest.mark.parametrize("name", ["h264.mkv", "h264.ts", "h264.mp4", "vp9.webm", "mjpeg.mkv", "mpeg4.avi"])
def test_a_rate_that_varies_is_no_damage(tmp_path, name, caplog):
    ticks = np.cumsum([0, *np.random.default_rng(0).choice([1, 1, 1, 2, 3, 40], 39)]).tolist()
    frames, damaged = read(encode(tmp_path / name, [moving(number) for number in range(40)], KINDS[name], ticks))
    assert (shown(frames), list(frames), damaged, caplog.text) == ([*range(40)], [*range(40)], 0, "")
    assert [frame.time_s for frame in frames.values()] == pytest.approx(np.array(ticks) / FPS, abs=2e-3)


@pytest.mark.parametrize("how", ["zeros", "noise", "gap"])
@pytest.mark.parametrize("name", STAMPED)
def test_frames_after_damage_are_whole_and_keep_their_numbers(sound, tmp_path, name, how, caplog):
    clean, _ = read(sound(name))
    for seed in range(3):
        frames, damaged = read(spoil(sound(name), tmp_path, how, seed))
        assert 0 < damaged == COUNT - len(frames) < 50
        assert COUNT - 1 in frames
        for number, frame in frames.items():
            np.testing.assert_array_equal(frame.picture.planes[0], clean[number].picture.planes[0], f"frame {number}")
        assert f"{damaged} frames are lost" in caplog.text


def test_packets_that_a_network_lost_from_a_transport_stream_are_noticed(sound, tmp_path):
    content = sound("h264.ts").read_bytes()
    for start in range(188 * 60, 188 * 120, 188 * 7):
        (tmp_path / "lossy.ts").write_bytes(content[:start] + content[start + 188 * 5 :])
        frames, damaged = read(tmp_path / "lossy.ts")
        assert shown(frames) == list(frames)
        assert 0 < damaged == COUNT - len(frames)


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mkv"])
def test_zeros_within_one_frame_are_noticed(sound, tmp_path, name):
    with closing(Video(sound(name))) as video:
        key = [packet for packet in video._packets() if packet.is_keyframe][2]
    content = bytearray(sound(name).read_bytes())
    content[key.pos + key.size // 2 : key.pos + key.size // 2 + 80] = bytes(80)
    (tmp_path / name).write_bytes(content)
    frames, damaged = read(tmp_path / name)
    assert not set(frames) & set(range(30, 40))
    assert (shown(frames), damaged) == (list(frames), COUNT - len(frames))


def test_a_cut_inside_a_transport_packets_timestamp_shows_no_stale_frame(sound, tmp_path):
    content = sound("h264.m2ts").read_bytes()
    for packets in range(len(content) // 384, len(content) // 384 + 6):
        (tmp_path / "cut.m2ts").write_bytes(content[: 192 * packets + 1])
        frames, _ = read(tmp_path / "cut.m2ts")
        assert shown(frames) == list(frames)


@pytest.mark.parametrize("name", [*STAMPED, "h264.mp4", "mpeg4.avi", "h264.flv"])
def test_a_video_that_is_cut_short_says_so(sound, tmp_path, name, caplog):
    content = sound(name).read_bytes()
    for share in 0.5, 0.7:
        (tmp_path / name).write_bytes(content[: int(len(content) * share) | 1])
        frames, damaged = read(tmp_path / name)
        assert shown(frames) == list(frames)
        assert len(frames) > 5
        assert damaged if name.endswith("ts") else abs(len(frames) + damaged - COUNT) <= 2  # TS states no length
    assert "cut short" in caplog.text


def test_joined_recordings_may_differ_in_size_and_are_not_stretched(tmp_path, caplog):
    sizes = [(96, 64), (48, 64), (96, 32)]
    parts = [encode(tmp_path / "part.ts", [moving(n, size) for n in range(20)]).read_bytes() for size in sizes]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    frames, damaged = read(tmp_path / "joined.ts")
    assert [frame.picture.size for frame in frames.values()] == [size for size in sizes for _ in range(20)]
    assert (shown(frames), list(frames), damaged, caplog.text) == ([*range(20)] * 3, [*range(60)], 0, "")
    assert np.diff([frame.time_s for frame in frames.values()]) == pytest.approx(1 / FPS, abs=1e-3)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_the_display_matrix_turns_and_mirrors(tmp_path, turns, mirrored):
    def prepare(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)  # anticlockwise, and then the mirror

    frames, _ = read(encode(tmp_path / "phone.mp4", [moving(5)], prepare=prepare))
    expected = np.rot90(moving(5), turns)[:, :: -1 if mirrored else 1]
    assert cv2.absdiff(frames[0].picture.bgr, np.ascontiguousarray(expected)).mean() < 8


@pytest.mark.parametrize(("matrix", "levels"), [("bt601", "tv"), ("bt709", "tv"), ("bt709", "pc"), ("bt2020", "tv")])
def test_colours_are_right_at_any_size_and_in_another_process(tmp_path, matrix, levels):
    colour = 40, 200, 90
    with av.open(str(tmp_path / "in.mp4"), "w") as container:
        stream = container.add_stream("libx264", FPS, width=64, height=48)
        codec = stream.codec_context
        codec.colorspace, codec.color_range = {"bt709": 1, "bt601": 6, "bt2020": 9}[matrix], 1 + (levels == "pc")
        red, blue = {**LUMA_WEIGHTS, "bt2020": (0.2627, 0.0593)}[matrix]
        luma = np.dot(colour, (blue, 1 - red - blue, red))
        yuv = np.array([luma, (colour[0] - luma) / (2 - 2 * blue), (colour[2] - luma) / (2 - 2 * red)])
        yuv = yuv + np.array([0, 128, 128]) if levels == "pc" else yuv * (219, 224, 224) / 255 + (16, 128, 128)
        planes = np.repeat(yuv.round().astype(np.uint8), (64 * 48, 32 * 24, 32 * 24)).reshape(72, 64)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")), *stream.encode()])
    picture = read(tmp_path / "in.mp4")[0][0].picture
    for pixels in picture.shrunk((16, 12)), pickle.loads(pickle.dumps(picture)).bgr, picture.bgr:
        np.testing.assert_allclose(pixels.mean(axis=(0, 1)), colour, atol=3)


@pytest.mark.parametrize("name", KINDS)
def test_any_damage_gives_frames_in_order_or_a_message(sound, tmp_path, name):
    content, random, readable = sound(name).read_bytes(), np.random.default_rng(0), 0
    for _ in range(8):
        spoilt = bytearray(content[: random.integers(len(content) // 4, len(content))])
        for at in random.integers(len(spoilt), size=10):
            spoilt[at] ^= int(random.integers(1, 256))
        (tmp_path / name).write_bytes(spoilt)
        with suppress(EdgeDepthError), closing(Video(tmp_path / name)) as video:
            places = [(frame.number, frame.time_s) for frame in video]
            assert (np.diff(places, axis=0) > 0).all()
            readable += 1
    assert readable
