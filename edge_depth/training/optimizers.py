"""The optimisers, each with its schedule."""

from typing import Any

import keras
import tensorflow as tf
from keras.optimizers import schedules

from edge_depth.training.muon import Muon
from edge_depth.training.settings import Settings

LAST_LAYER_RATE = 5.0  # times the main rate: 0.005 against 0.001 in the FCRN recipe
MAX_GRADIENT_NORM = 2.0


class AfterWarmup(schedules.LearningRateSchedule):
    """`rate` while the last layer trains alone, then `schedule` from its start."""

    def __init__(self, steps: int, rate: float, schedule: Any) -> None:
        self.steps, self.rate, self.schedule = steps, rate, schedule

    def __call__(self, step: Any) -> Any:
        since = keras.ops.cast(step, "float32") - self.steps
        return keras.ops.where(since < 0, self.rate, self.schedule(keras.ops.maximum(since, 0)))


def schedule_of(settings: Settings, steps_per_epoch: int) -> AfterWarmup:
    rate = settings.learning_rate
    if settings.optimizer == "momentum":
        main = schedules.ExponentialDecay(rate, 10_000, 0.9, staircase=True)
    else:
        steps = (settings.epochs - settings.warmup_epochs) * steps_per_epoch
        ramp = min(max(steps // 20, 1), 200)
        main = schedules.CosineDecay(rate / 20, max(steps - ramp, 1), 0.01, warmup_target=rate, warmup_steps=ramp)
    return AfterWarmup(settings.warmup_epochs * steps_per_epoch, LAST_LAYER_RATE * rate, main)


def build_optimizer(settings: Settings, steps_per_epoch: int, model: keras.Model) -> Any:
    schedule = schedule_of(settings, steps_per_epoch)
    if settings.optimizer == "momentum":
        optimizer = keras.optimizers.SGD(schedule, momentum=0.9, weight_decay=settings.weight_decay or None)
    else:
        clip = MAX_GRADIENT_NORM / tf.distribute.get_strategy().num_replicas_in_sync  # Keras clips before it sums
        kind = Muon if settings.optimizer == "muon" else keras.optimizers.AdamW
        optimizer = kind(schedule, settings.weight_decay, beta_2=0.99, global_clipnorm=clip)
    optimizer.exclude_from_weight_decay([weight for weight in model.trainable_weights if len(weight.shape) == 1])
    if settings.mixed_precision:
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(model.trainable_weights)
    return optimizer
