"""A pipeline as an ONNX graph: torch's trace, with the loops and optional inputs that it lacks."""

import io
import warnings
from collections.abc import Mapping, Sequence

import onnx
import onnx.compose
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from mien.inference.export.graph import Graph
from mien.inference.export.operators import DOMAIN
from mien.inference.export.padded import Body
from mien.inference.export.samples import Feeds
from mien.nn.arrays import without_kernels
from mien.training.pipeline import Pipeline

OPSET = 17


def traced(pipeline: Pipeline, feeds: Feeds) -> onnx.ModelProto:
    """A graph for any number of clips and frames, though `feeds` has only one of each."""
    inputs = {name: torch.from_numpy(array) for name, array in feeds.items()}
    graph = Graph(pipeline, list(inputs))
    with without_kernels():
        outputs = graph(*inputs.values())
    rows = ["clips", "frames"] if pipeline.task.resolution == "frame" else ["clips"]
    axes = {name: ["clips", "frames"][: x.ndim] for name, x in inputs.items()}
    model = _export(graph, inputs, list(outputs), axes | dict.fromkeys(outputs, rows))

    for declared, x in zip(model.graph.output, outputs.values(), strict=True):
        shape = [*rows, *x.shape[len(rows) :]]
        declared.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, shape))
    for node in model.graph.node:
        if node.domain == DOMAIN:
            number, node.domain = node.attribute.pop().i, ""
            body = _loop_body(graph.bodies[number], f"loop{number}/")
            node.attribute.append(helper.make_attribute("body", body))
            node.attribute.append(helper.make_attribute("num_scan_inputs", 1))
    for modality in pipeline.preprocessing.widths:
        _make_optional(model.graph, f"reliability:{modality}")
    del model.opset_import[:]
    model.opset_import.append(helper.make_opsetid("", OPSET))
    return model


def _make_optional(graph: onnx.GraphProto, name: str) -> None:
    """An input (clips, frames) that is 1 unless given. It is there even if the model ignores it."""
    for position in [n for n, declared in enumerate(graph.input) if declared.name == name]:
        del graph.input[position]
    table = helper.make_tensor_type_proto(TensorProto.FLOAT, ["clips", "frames"])
    graph.input.append(helper.make_value_info(name, helper.make_optional_type_proto(table)))
    for node in graph.node:
        node.input[:] = [f"{name}/value" if given == name else given for given in node.input]

    def branch(node: onnx.NodeProto) -> onnx.GraphProto:
        result = helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, [None, None])
        return helper.make_graph([node], result.name, [], [result])

    one = helper.make_tensor("one", TensorProto.FLOAT, [1, 1], [1.0])
    choice = helper.make_node(
        "If",
        [f"{name}/is_given"],
        [f"{name}/value"],
        then_branch=branch(helper.make_node("OptionalGetElement", [name], [f"{name}/given"])),
        else_branch=branch(helper.make_node("Constant", [], [f"{name}/default"], value=one)),
    )
    graph.node.insert(0, choice)
    graph.node.insert(0, helper.make_node("OptionalHasElement", [name], [f"{name}/is_given"]))


def _loop_body(body: Body, prefix: str) -> onnx.GraphProto:
    inputs = {f"in{n}": torch.zeros(3, size) for n, size in enumerate([*body.sizes, body.width])}
    outputs = [f"out{n}" for n in range(len(inputs))]
    graph = _export(body, inputs, outputs, {n: ["clips"] for n in [*inputs, *outputs]}).graph
    return onnx.compose.add_prefix_graph(graph, prefix)


def _export(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: list[str],
    axes: Mapping[str, Sequence[str]],
) -> onnx.ModelProto:
    """With the tracing exporter, which needs no compiler and is the quicker by far."""
    buffer = io.BytesIO()
    # The exporter always turns its log on, which would print the whole graph after a failure.
    module.register_forward_pre_hook(lambda *_: torch._C._jit_set_onnx_log_enabled(False))
    # Tracing warns of every constant that it meets. Whether any matters is for the check to say.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: dict(enumerate(labels)) for name, labels in axes.items()},
        )
    return onnx.load_model_from_string(buffer.getvalue())
