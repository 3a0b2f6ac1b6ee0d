import cv2
import numpy as np
import pytest

from edge_depth.card import Card
from edge_depth.models.find import bundled_photos
from edge_depth.resize import PAD_GREY, enlarge_depth, input_from_frame, quick_size, resize_image


@pytest.fixture(scope="module")
def collage():
    """Photographs at their own scale: far more detail than a real frame of this size has."""
    strip = np.hstack([cv2.imread(str(path))[:216] for path in bundled_photos()])
    return np.tile(strip, (11, 3840 // strip.shape[1] + 1, 1))


@pytest.mark.parametrize("size", [(192, 108), (336, 188), (190, 107), (304, 228)])
@pytest.mark.parametrize("frame", [(3840, 2160), (1920, 1080), (1280, 720), (640, 480), (1242, 375), (701, 1009)])
def test_shrinking_is_inter_area_at_any_size(collage, frame, size):
    image = collage[: frame[1], : frame[0]]
    error = cv2.absdiff(resize_image(image, size), cv2.resize(image, size, interpolation=cv2.INTER_AREA))
    assert error.mean() < 0.2 and error.max() <= 1


@pytest.mark.parametrize("size", [(1, 1), (8, 5), (639, 479), (640, 7), (7, 480)])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,)])
def test_any_channels_and_strides_shrink_by_any_factor(size, channels):
    image = np.random.default_rng(0).integers(0, 256, (480, 700, *channels), np.uint8)[::-1, :640]
    shrunk, expected = resize_image(image, size), cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    assert shrunk.shape == expected.shape and cv2.absdiff(shrunk, expected).max() <= 1
    assert (resize_image(np.full_like(image, 255), size) == 255).all()


@pytest.mark.parametrize(
    ("frame", "at_least", "size"),
    [((1920, 1080), (190, 107), (192, 108)), ((640, 480), (190, 142), (192, 144)), ((701, 509), (99, 72), (99, 72))],
)
def test_a_quick_size_is_a_simple_fraction_where_one_is_near(frame, at_least, size):
    assert quick_size(frame, at_least) == size


def test_a_frame_that_shrinks_along_one_axis_does_not_alias():
    stripes = np.zeros((10, 300, 3), np.uint8)
    stripes[:, 1::3] = 255
    assert (resize_image(stripes, (100, 40)) == 85).all()


def test_the_input_is_rgb_between_grey_bars():
    image = input_from_frame(Card("any", 8, 8, resize="pad"), np.full((40, 80, 3), (1, 2, 3), np.uint8))
    assert (image[0, 2:6] == (3, 2, 1)).all() and (image[0, [0, 1, 6, 7]] == PAD_GREY).all()


@pytest.mark.parametrize("hole", [0, -1, np.nan, np.inf])
def test_depth_is_never_blended_with_a_hole(hole):
    output = np.full((4, 4), 2, np.float32)
    output[1, 1] = hole
    depth = enlarge_depth(output, (16, 16))
    assert (depth[2:10, 2:10] == 0).all() and np.isclose(depth, 2).sum() == 16 * 16 - 8 * 8
