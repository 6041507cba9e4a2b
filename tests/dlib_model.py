"""Conversion of dlib's face recognition network (Davis King, public domain) to ONNX, for tests and benchmarks."""

import re
from importlib.metadata import PackageNotFoundError, distribution

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_WEIGHTS = "face_recognition_models/models/dlib_face_recognition_resnet_model_v1.dat"
# The number of residual blocks in each stage. Every stage but the first starts by halving the size.
_BLOCK_COUNTS = (3, 4, 3, 3, 1)


def find_weights():
    try:
        return distribution("face_recognition_models").locate_file(_WEIGHTS)
    except PackageNotFoundError:
        return None


def iter_layer_parameters(content):
    """Yield the parameter tensor of each convolution, affine and linear layer, from the input to the output."""
    position = 0

    def read_integer():
        nonlocal position
        start, position = position + 1, position + 1 + content[position] % 16
        return int.from_bytes(content[start:position], "little")

    while match := re.compile(rb"\x01(\x05con_\d|\x07affine_|\x04fc_\d)").search(content, position):
        position = match.end()
        # A linear layer first has its two sizes. A tensor has a version and four dimensions.
        *_, a, b, c, d = (read_integer() for _ in range(7 if b"fc" in match[1] else 5))
        yield np.frombuffer(content, "<f4", a * b * c * d, position)
        position += 4 * a * b * c * d


def write_dlib_model(path):
    parameters, nodes, initializers = iter_layer_parameters(find_weights().read_bytes()), [], []

    def add_node(operator, *inputs, **attributes):
        names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                initializers.append(numpy_helper.from_array(value, f"constant{len(initializers)}"))
            names.append(value if isinstance(value, str) else initializers[-1].name)
        nodes.append(helper.make_node(operator, names, [f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def add_convolution(value, kernel_size, stride):
        """The following affine layer is folded in. Only an unstrided convolution is padded."""
        flat, (scale, shift) = next(parameters), next(parameters).reshape(2, -1)
        weight = flat[: -len(scale)].reshape(len(scale), -1, kernel_size, kernel_size) * scale[:, None, None, None]
        bias, padding = flat[-len(scale) :] * scale + shift, kernel_size // 2 if stride == 1 else 0
        return add_node("Conv", value, weight, bias, strides=[stride] * 2, pads=[padding] * 4), len(scale)

    def pad_end(value, channel_count, size):
        return (
            add_node("Pad", value, np.array([0] * 5 + [channel_count, size, size])) if channel_count or size else value
        )

    value, channel_count = add_convolution("images", 7, 2)
    value, size = add_node("MaxPool", add_node("Relu", value), kernel_shape=[3, 3], strides=[2, 2]), 35
    for stage, block_count in enumerate(_BLOCK_COUNTS):
        for stride in [2 if stage else 1] + [1] * (block_count - 1):
            branch, width = add_convolution(add_node("Relu", add_convolution(value, 3, stride)[0]), 3, 1)
            if stride == 2:
                value = add_node("AveragePool", value, kernel_shape=[2, 2], strides=[2, 2])
                value, branch = (
                    pad_end(value, width - channel_count, 0),
                    pad_end(branch, 0, size // 2 - (size - 1) // 2),
                )
            value, channel_count, size = add_node("Relu", add_node("Add", value, branch)), width, size // stride
    pooled = add_node("Flatten", add_node("GlobalAveragePool", value))
    output = add_node("MatMul", pooled, next(parameters).reshape(channel_count, -1))
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])]
        for name, shape in (("images", [3, 150, 150]), (output, [128]))
    )
    graph = helper.make_graph(nodes, "dlib", inputs, outputs, initializers)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path
