import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from edge_depth.media.jpeg import DamagedFrameError, check_jpeg, decode_jpeg
from tests.live.helpers import scene

WHOLE = cv2.imencode(".jpg", scene(320, 240), [cv2.IMWRITE_JPEG_RST_INTERVAL, 20])[1].tobytes()
PADDED = re.sub(rb"(?=\xff[\xd0-\xd7])", bytes(9), WHOLE)


def decoded(content):
    return decode_jpeg(*check_jpeg(content), (320, 240))


def without_huffman_tables(content):
    return content[: content.index(b"\xff\xc4")] + content[content.index(b"\xff\xdd") :]


@pytest.mark.parametrize(
    "content",
    [
        PADDED,
        without_huffman_tables(WHOLE),
        WHOLE.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
        WHOLE.replace(b"JFIF\0\x01", b"JFIF\0\x02"),
        WHOLE.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00", 1) + b"a phone's trailer \xff\xd5" * 9,
        WHOLE[:-2] + bytes(600) + WHOLE[-2:],
    ],
    ids=["padded-intervals", "no-tables", "padded-header", "jfif-2", "zeroed-scan-header", "padded-end"],
)
def test_the_quirks_of_real_cameras_give_the_same_picture(content):
    assert content != WHOLE
    np.testing.assert_array_equal(decoded(content), decoded(WHOLE))


def test_padding_does_not_hide_a_lost_packet_or_a_cut():
    half = len(PADDED) // 2
    for broken in PADDED[:half] + PADDED[half + len(PADDED) // 5 :], PADDED[:half]:
        with pytest.raises(DamagedFrameError):
            decoded(broken)


def test_frames_on_several_threads_leave_the_programs_warnings_on():
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        during = list(pool.map(lambda _: (decoded(WHOLE[:-2]), list(warnings.filters))[1], range(200)))
    assert all(filters == before for filters in [*during, warnings.filters])


def test_a_thumbnail_does_not_end_the_header_and_a_known_header_does_not_hide_a_cut():
    thumbnail = cv2.imencode(".jpg", scene(32, 24))[1].tobytes()
    content = WHOLE[:2] + b"\xff\xe5" + (len(thumbnail) + 2).to_bytes(2, "big") + thumbnail + WHOLE[2:]
    np.testing.assert_array_equal(decoded(content), decoded(WHOLE))
    for length in len(thumbnail), len(content) // 2:
        with pytest.raises(DamagedFrameError):
            decoded(content[:length])
