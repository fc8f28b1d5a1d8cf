"""Point-GNN from the variables of its authors' TensorFlow checkpoint, under their own names."""

from pathlib import Path

import torch

from pointnudge.errors import PointnudgeError
from pointnudge.networks.architectures.point_gnn import PointGNN
from pointnudge.networks.checkpoints.layouts import Weights

_SCOPES = {
    "point_edges": "layer1/extract_vertex_features",
    "point_update": "layer1/combined_features",
    "offset": "layer2",
    "vertex_edges": "layer2/extract_vertex_features",
    "vertex_update": "layer2/combined_features",
    "kinds": "output/predictor/cls",
    "side_box": "output/predictor/loc/cls_1",
    "end_box": "output/predictor/loc/cls_2",
}


def variable_name(parameter: str) -> str:
    """The checkpoint's name for one of `PointGNN`'s parameters."""
    part, number, kind = parameter.split(".")
    layer = "fully_connected" if number == "0" else f"fully_connected_{number}"
    return f"{_SCOPES[part]}/{layer}/{'weights' if kind == 'weight' else 'biases'}"


def point_gnn_from(weights: Weights, path: Path) -> PointGNN | None:
    """A frozen network, or None if the `weights` are not Point-GNN's."""
    if variable_name("point_edges.0.weight") not in weights:
        return None
    wrong = f"{path}: only Point-GNN's car_auto_T1_train checkpoint is supported, and this one"
    if any(name.startswith("layer3/") for name in weights):
        raise PointnudgeError(f"{wrong} has more than one graph layer")
    with torch.device("meta"):
        network = PointGNN(len(weights.get(variable_name("point_edges.3.bias"), range(300))))
    state = {}
    for name, parameter in network.named_parameters():
        stored = weights.get(variable_name(name))
        if stored is None or stored.shape != parameter.t().shape:
            raise PointnudgeError(f"{wrong} has no {variable_name(name)} of shape {tuple(parameter.t().shape)}")
        state[name] = stored.t().float().contiguous()
    network.load_state_dict(state, assign=True)
    return network.eval().requires_grad_(False)
