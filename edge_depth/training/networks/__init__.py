"""The networks that `train --network` can name."""

from edge_depth.training.networks.fcrn import FCRN, FCRN_TENSORLAYER
from edge_depth.training.networks.lite import LITE
from edge_depth.training.networks.nano import NANO
from edge_depth.training.networks.small import SMALL

NETWORKS = {"lite": LITE, "nano": NANO, "small": SMALL, "fcrn": FCRN, "fcrn-tensorlayer": FCRN_TENSORLAYER}
