"""Trace a model, describe it, check it against mien, and only then write it."""

import json
import os
from importlib.metadata import version
from pathlib import Path

import numpy as np

from mien.errors import MienError, needs_extra
from mien.files import check_replaceable_file, replacing_file
from mien.inference.card import Card
from mien.inference.export.samples import sample
from mien.inference.tables import output_names, weight_names
from mien.training.pipeline import Pipeline

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
with needs_extra("export", "Exporting a model"):
    import onnx
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as runtime

    from mien.inference.export.tracing import traced

TOLERANCE = 1e-4
"""In probabilities and weights; in the labels' units, or their spreads where those are larger."""

_PRODUCER = rb"(?s)\x08.\x12\x04mien"
"""How an earlier export starts: the ONNX version, and then the producer's name."""
_REMEDY = "run it with mien, or export another model"


def write_onnx(card: Card, pipeline: Pipeline, path: Path) -> float:
    """Write the file, and return its largest difference from `pipeline` on made-up clips."""
    check_replaceable_file(path, _PRODUCER)
    lengths = [steps * card.timing.pool for steps in (5, 2, 3)]
    try:
        model = traced(pipeline, sample(card, pipeline.preprocessing, lengths, reliability=True)[0])
        model.producer_name, model.producer_version = "mien", version("mien")
        onnx.helper.set_model_props(model, _metadata(card, pipeline, model))
        content = model.SerializeToString()
        difference = _difference(card, pipeline, content)
    except (RuntimeError, runtime.Fail, runtime.InvalidGraph, runtime.NotImplemented) as error:
        cause = str(error).partition("\n")[0]
        raise MienError(f"ONNX cannot express this {card.model} ({cause}); {_REMEDY}.") from error
    if not difference <= TOLERANCE:
        raise MienError(
            f"The exported {card.model} differs from mien's by {difference:.1g}, so {path} was not"
            f" written; {_REMEDY}."
        )
    with replacing_file(path) as scratch:
        scratch.write_bytes(content)
    return difference


def _metadata(card: Card, pipeline: Pipeline, model: onnx.ModelProto) -> dict[str, str]:
    task = card.problem.task
    columns = {f"features:{name}": list(layout.columns) for name, layout in card.layouts.items()}
    for output in model.graph.output:
        if output.name == "weights":
            per_target = len(output.type.tensor_type.shape.dim) == 3 + (task.resolution == "frame")
            columns["weights"] = weight_names(task, card.layouts, per_target=per_target)
        else:
            suffix = "" if output.name == "values" else f":{output.name}"
            columns[output.name] = [name + suffix for name in output_names(task)]
    facts = {
        "model": card.model,
        "task": task.kind,
        "resolution": task.resolution,
        "context": pipeline.predictor.context,
        "step": card.step,
        "targets": task.names,
        "classes": {target.name: target.classes for target in task.targets if target.classes},
        "modalities": list(card.layouts),
        "columns": columns,
    }
    return {key: json.dumps(value) for key, value in facts.items()}


def _difference(card: Card, pipeline: Pipeline, content: bytes) -> float:
    """On other numbers of clips and frames than were traced, some longer than any filter."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    names, timing = [output.name for output in session.get_outputs()], card.timing
    longest = 70 * timing.pool + timing.delay + 2 * timing.smoothing + 1
    differences = []
    for lengths, reliability in (([longest, 4, 1, longest // 2, 7], True), ([2], False)):
        feeds, corpus = sample(card, pipeline.preprocessing, lengths, reliability=reliability)
        found = dict(zip(names, session.run(None, feeds), strict=True))
        expected = pipeline.estimate(corpus)
        if pipeline.task.resolution == "frame":
            real = np.arange(max(lengths)) < feeds["lengths"][:, None]
            found = {name: x[real] for name, x in found.items()}
        unit = pipeline.preprocessing.label_spread.clip(min=1)
        differences.append(np.abs((found["values"] - expected.values) / unit).max())
        if expected.weights is not None:
            differences.append(np.abs(found["weights"] - expected.weights).max())
    return float(np.max(differences))
