"""Writes NAME_plain.onnx, as tf2onnx leaves it, and NAME.onnx, our export of the same weights. Needs TensorFlow.

python benchmarks/plain_export.py nano small fcrn -o graphs

Each source is a training run, a bundled model, or another network's name. The last gives untrained weights: as fast,
but their drift means nothing.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
import onnx
import tensorflow as tf

from edge_depth.card import write_card
from edge_depth.graph.clean import clean
from edge_depth.media.images import read_image
from edge_depth.models.find import BUNDLED, bundled_photos, find_model
from edge_depth.models.presets import find_preset
from edge_depth.resize import input_from_frame
from edge_depth.runtime.onnxruntime import onnx_session
from edge_depth.training.checkpoints import read_best
from edge_depth.training.convert import onnx_from_function
from edge_depth.training.export import depth_function
from edge_depth.training.exported_weights import weights_from_onnx
from edge_depth.training.model import build_encoder, build_model, card_of, network_of
from edge_depth.training.restore import restore_weights
from edge_depth.training.settings import Settings, read_settings

TOLERANCE = 1e-3  # small's bundle has its position embedding in FP16, and Keras has it from the hub


def function_of_bundled(name):
    """The bundled graph's weights, back in Keras. It fails unless the two then give the same maps."""
    found = find_model(name)
    graph, provenance = found.fp32(), found.card.provenance
    settings = Settings(network=find_preset(name).network, name=name, head=provenance["head"])
    encoder = build_encoder(settings)
    model = build_model(settings, encoder)
    restore_weights(model, weights_from_onnx(graph, model, network_of(settings)), name)
    scores = provenance["validation"]  # its depth factor is now in the weights, which scale the uncertainty too
    factors = {"uncertainty_factor": scores["uncertainty_factor"] / scores["depth_factor"]}
    forward = depth_function(model, network_of(settings), encoder, factors)
    image = input_from_frame(found.card, read_image(bundled_photos()[0]))
    session = onnx_session(graph)
    for output, tensor in forward(image).items():
        (bundled,) = session.run([output], {"image": image})
        np.testing.assert_allclose(tensor, bundled, rtol=TOLERANCE, err_msg=f"this is not the bundled {name}")
    return forward, found.card


def function_of(source):
    if source in BUNDLED:
        return function_of_bundled(source)
    run = Path(source)
    settings = read_settings(run) if run.is_dir() else Settings(network=source)
    encoder = build_encoder(settings)
    model = build_model(settings, encoder)
    scores = read_best(run, into=model).scores if run.is_dir() else None
    return depth_function(model, network_of(settings), encoder, scores), card_of(settings)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", metavar="RUN|MODEL|NETWORK")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)
    for source in args.sources:
        forward, card = function_of(source)
        signature = [tf.TensorSpec((1, card.input_height, card.input_width, 3), tf.uint8, name="image")]
        plain = onnx_from_function(forward, signature)
        onnx.save(plain, args.output / f"{card.name}_plain.onnx")
        write_card(ours := clean(plain), card)
        onnx.save(ours, args.output / f"{card.name}.onnx")
        print(f"{card.name}: {len(plain.graph.node)} nodes plain, {len(ours.graph.node)} ours")


if __name__ == "__main__":
    main()
