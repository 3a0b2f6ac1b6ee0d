"""`nano` learns the teacher's tokens beside depth. With so few pictures, depth alone teaches its encoder too little."""

from dataclasses import replace

import cv2
import keras
import numpy as np
import tensorflow as tf
from keras import layers
from teacher import TAUGHT_WIDTH

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.card import Card
from edge_depth.resize import resize_image, size_of
from edge_depth.training.augment import Augmentation, augment
from edge_depth.training.epochs import Epochs
from edge_depth.training.frames import Arrays, TrainingFrame, load_arrays
from edge_depth.training.losses import total_loss
from edge_depth.training.model import model_inputs

STRIDE = 16  # of the features that learn the tokens
TOKENS_WEIGHT = 0.6
ZOOM, ROLL_DEG = 1.7, 14.0


def cropped_view(frame: TrainingFrame, card: Card, how: Augmentation, rng: np.random.Generator) -> Arrays:
    """A zoomed, turned and perhaps mirrored crop: moves so simple that the teacher's tokens can follow them."""
    stored, strength = load_arrays(frame.path), 1 / 4 if rng.random() < how.gentle_share else 1.0
    zoom, roll = ZOOM ** (strength * rng.random()), ROLL_DEG * strength * rng.uniform(-1, 1)
    centre, mirror = 0.5 + rng.uniform(-0.5, 0.5, 2) * (1 - 1 / zoom), rng.choice([-1, 1])
    linear = cv2.getRotationMatrix2D((0, 0), roll, 1 / zoom)[:, :2] * (mirror, 1)

    def moved(values: np.ndarray, interpolation: int, border: int) -> np.ndarray:
        size = np.array(size_of(values))
        matrix = np.column_stack([linear, centre * size - 0.5 - linear @ (size - 1) / 2])
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values, matrix, size_of(values), flags=flags, borderMode=border)

    lens = Intrinsics.from_fov(card.fov_deg, card.input_size)
    longer = zoom * (frame.camera.resized(card.input_size).fx / lens.fx if frame.camera else 1)
    rgb = resize_image(moved(stored["rgb"], cv2.INTER_CUBIC, cv2.BORDER_REFLECT), card.input_size)
    depth = moved(stored["depth"], cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) / np.float32(longer)
    depth = cv2.resize(depth, card.input_size, interpolation=cv2.INTER_NEAREST_EXACT)
    still = replace(how, zoom=(1.0, 1.0), roll_rad=0.0, orbit_rad=0.0, flip=False, whole_share=1.0, low_share=0.0)
    image, depth = augment(rgb, depth, lens, card, still, rng)
    tokens = moved(stored["taught"].astype(np.float32), cv2.INTER_LINEAR, cv2.BORDER_REFLECT)
    return {"image": image, "depth": depth, "taught": cv2.resize(tokens, size_of(untaught(card)))}


def untaught(card: Card) -> np.ndarray:
    """In place of tokens, for a view that has none."""
    return np.zeros((card.input_height // STRIDE, card.input_width // STRIDE, TAUGHT_WIDTH), np.float32)


def side_by_side(left: Arrays, right: Arrays, rng: np.random.Generator) -> Arrays:
    """Two rooms in one picture, so that no room's scale can be learnt by heart from the whole of it."""
    columns = left["taught"].shape[1]
    cut = rng.integers(columns // 4, columns - columns // 4 + 1)
    at = {name: cut * value.shape[1] // columns for name, value in left.items()}
    return {name: np.hstack([left[name][:, : at[name]], right[name][:, at[name] :]]) for name in left}


def token_head() -> keras.Model:
    return keras.Sequential([layers.Dense(512, activation="relu"), layers.Dense(TAUGHT_WIDTH, dtype="float32")])


class TaughtEpochs(Epochs):
    """Beside depth, the features must give the teacher's tokens, through a head that is then thrown away."""

    def __init__(self, *arguments, head: keras.Model) -> None:
        super().__init__(*arguments)
        self.head = head

    def _step_function(self, weights):
        taps = [self.model.get_layer("context32").input, self.model.get_layer("decode16").output]
        tapped, head = keras.Model(self.model.input, [*self.model.outputs, *taps]), self.head
        if not head.built:
            head.build((None, None, None, sum(tap.shape[-1] for tap in taps)))
        adam = keras.optimizers.Adam(1e-3)

        @tf.function
        def step(batch, winners):
            with tf.GradientTape() as tape:
                *raw, encoded, decoded = tapped(model_inputs(batch), training=True)
                true_m, forgiven = batch["depth"][..., None], batch["scale_forgiven"]
                loss = tf.reduce_mean(total_loss(raw, true_m, self.network, self.settings.losses, winners, forgiven))
                guess, taught = head(tf.concat([encoded, decoded], -1)), batch["taught"]
                apart = 1 + keras.losses.cosine_similarity(taught, guess)
                both = loss + TOKENS_WEIGHT * tf.reduce_mean(tf.where(tf.reduce_any(taught != 0, -1), apart, 0))
            own, others = tape.gradient(both, [weights, head.trainable_weights])
            self.optimizer.apply(own, weights)
            adam.apply(others, head.trainable_weights)
            return loss

        return step
