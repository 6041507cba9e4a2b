"""Conversion of a run's network to ONNX."""

import logging
import warnings
from typing import Any

import numpy as np
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from periprep.errors import RunError
from periprep.formats.export_files import (
    ONNX_INPUT_NAME,
    ONNX_JOINT_OUTPUT,
    ONNX_OUTPUT_NAME,
    ONNX_PAIRS_INPUT,
    ONNX_SIDES_INPUT,
)
from periprep.formats.run_directory import FACE_MODEL_FILENAME, Run
from periprep.models.joint_network import JointNetwork
from periprep.models.onnx_splicing import FACE_INPUTS, FACE_OUTPUTS, splice_face_model
from periprep.models.run_networks import RunNetwork


class _WithoutFaceNetwork(nn.Module):
    """Any face network's input is an output here, and its output is an input."""

    def __init__(self, network: JointNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, crops: Tensor, pairs: Tensor, is_right: Tensor | None = None, face_outputs: Tensor | None = None
    ) -> Any:
        embeddings = self.network(self.network.collect_features(crops, pairs, face_outputs))
        return embeddings if is_right is None else (*embeddings, self.network.build_face_inputs(crops, is_right, pairs))


def convert_to_onnx(network: RunNetwork, run: Run) -> bytes:
    size, batch = run.config.crop.size, torch.export.Dim("batch")
    inputs, outputs = {ONNX_INPUT_NAME: (torch.zeros(4, 3, size, size), batch)}, [ONNX_OUTPUT_NAME]
    if not isinstance(network, JointNetwork):
        return bytes(_export_module(network, inputs, outputs).SerializeToString())
    inputs[ONNX_PAIRS_INPUT] = torch.zeros(5, 2).long(), torch.export.Dim("pair_count")
    outputs.append(ONNX_JOINT_OUTPUT)
    if network.face_network:
        inputs[ONNX_SIDES_INPUT] = torch.arange(4) % 2 == 1, batch
        inputs[FACE_OUTPUTS] = torch.ones(14, network.face_dim), torch.export.Dim("face_count")
        outputs.append(FACE_INPUTS)
    model = _export_module(_WithoutFaceNetwork(network).eval(), inputs, outputs)
    if network.face_network:
        splice_face_model(
            model, (run.directory / FACE_MODEL_FILENAME).read_bytes(), bool(network.face_network.batch_size)
        )
    # An input with an initializer is optional.
    model.graph.initializer.append(numpy_helper.from_array(np.zeros((0, 2), np.int64), ONNX_PAIRS_INPUT))
    return bytes(model.SerializeToString())


def _export_module(module: nn.Module, inputs: dict[str, tuple[Tensor, Any]], output_names: list[str]) -> Any:
    """Each input has an example, and the symbol of its first dimension."""
    disabled_level = logging.root.manager.disable
    logging.disable(logging.WARNING)  # the exporter logs warnings about its own internals
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                tuple(example for example, _ in inputs.values()),
                input_names=list(inputs),
                output_names=output_names,
                dynamic_shapes=tuple({0: size} for _, size in inputs.values()),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise RunError("PyTorch cannot export this network to ONNX. Train with another --backbone.") from error
    finally:
        logging.disable(disabled_level)
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, which contain local paths
    return model
