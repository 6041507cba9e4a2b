"""Insertion of a face network's graph into the exported graph of the run that uses it."""

from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, version_converter

from periprep.errors import RunError

FACE_INPUTS, FACE_OUTPUTS = "face_inputs", "face_outputs"


def splice_face_model(model: Any, content: bytes, has_fixed_batch: bool) -> None:
    """`model` has the output FACE_INPUTS and the input FACE_OUTPUTS, which become internal values."""
    graph, face = model.graph, _convert_opset(onnx.load_from_string(content), model)
    constants = {tensor.name for tensor in face.initializer}
    [face_input], face_output = (value for value in face.input if value.name not in constants), face.output[0]

    if has_fixed_batch:
        body = helper.make_graph(face.node, "face", [face_input], [face_output], face.initializer)
        graph.initializer.append(numpy_helper.from_array(np.array([1], np.int64), "splice/axes"))
        nodes = [helper.make_node("Unsqueeze", [FACE_INPUTS, "splice/axes"], ["splice/batches"])]
        nodes += [helper.make_node("Scan", ["splice/batches"], ["splice/outputs"], body=body, num_scan_inputs=1)]
    else:
        graph.initializer.extend(face.initializer)
        nodes = [helper.make_node("Identity", [FACE_INPUTS], [face_input.name]), *face.node]
        nodes += [helper.make_node("Identity", [face_output.name], ["splice/outputs"])]
    nodes += [
        helper.make_node("Flatten", ["splice/outputs"], ["splice/flat"]),
        helper.make_node("Cast", ["splice/flat"], [FACE_OUTPUTS], to=onnx.TensorProto.FLOAT),
    ]
    # ONNX requires topological order, so everything that depends on the features goes last.
    dependent_values, earlier, later = {FACE_OUTPUTS}, list[Any](), list[Any]()
    for node in graph.node:
        is_dependent = not dependent_values.isdisjoint(node.input)
        dependent_values.update(node.output if is_dependent else ())
        (later if is_dependent else earlier).append(node)
    inputs, outputs = (
        [value for value in values if value.name not in (FACE_INPUTS, FACE_OUTPUTS)]
        for values in (graph.input, graph.output)
    )
    graph.CopyFrom(helper.make_graph([*earlier, *nodes, *later], graph.name, inputs, outputs, graph.initializer))


def _convert_opset(face_model: Any, model: Any) -> Any:
    """Return the face model's graph in the operator set of `model`, with its names prefixed."""
    [version] = (entry.version for entry in model.opset_import if not entry.domain)
    domains = {entry.domain for entry in model.opset_import}
    model.opset_import.extend(entry for entry in face_model.opset_import if entry.domain not in domains)
    model.functions.extend(face_model.functions)
    try:
        return compose.add_prefix_graph(version_converter.convert_version(face_model, version).graph, "face/")
    except (RuntimeError, version_converter.ConvertError) as error:
        raise RunError(f"Cannot convert the face model to ONNX opset {version}: {error}") from None
