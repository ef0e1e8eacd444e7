"""The models by name, and their settings."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from mien.corpus.task import Task
from mien.errors import MienError, invalid, unknown
from mien.models.auto import Auto
from mien.models.bc_lstm import BCLSTM
from mien.models.caf import ConditionalAttention
from mien.models.constant import Constant
from mien.models.df import DF
from mien.models.early import EarlyFusion, Unimodal
from mien.models.ef_lstm import EFLSTM
from mien.models.graph_mfn import GraphMFN
from mien.models.hgmn import HGMN
from mien.models.late import LateFusion
from mien.models.lmf import LMF
from mien.models.marn import MARN
from mien.models.mfn import MFN
from mien.models.model_level import ModelLevelFusion
from mien.models.mult import MulT
from mien.models.network import Predictor
from mien.models.sal_cnn import SALCNN
from mien.models.settings import Settings
from mien.models.svm import SVM
from mien.models.tfn import TFN

MODELS: dict[str, type[Predictor[Any]]] = {
    "auto": Auto,
    "hgmn": HGMN,
    "caf": ConditionalAttention,
    "lstm": Unimodal,
    "early": EarlyFusion,
    "model-level": ModelLevelFusion,
    "late": LateFusion,
    "constant": Constant,
    "svm": SVM,
    "ef-lstm": EFLSTM,
    "sal-cnn": SALCNN,
    "tfn": TFN,
    "bc-lstm": BCLSTM,
    "df": DF,
    "marn": MARN,
    "mfn": MFN,
    "graph-mfn": GraphMFN,
    "lmf": LMF,
    "mult": MulT,
}
DEFAULT_MODEL = "auto"


def find_model(name: str, task: Task | None = None) -> type[Predictor[Any]]:
    """The model of this name, which must support `task`."""
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    if task is not None and task.resolution not in MODELS[name].supports:
        able = ", ".join(n for n, model in MODELS.items() if task.resolution in model.supports)
        raise MienError(f"{name} does not predict {task.resolution} targets; choose from: {able}.")
    return MODELS[name]


def settings_for(
    name: str, preset: str | None = None, changes: Mapping[str, Any] | None = None
) -> Settings:
    """A model's defaults, under its preset, under the user's changes."""
    model = find_model(name)
    presets = {"default": {}, **model.presets}
    if (preset := preset or "default") not in presets:
        raise unknown(f"{name} preset", preset, presets)
    for key in changes or ():
        if key not in model.Settings.model_fields:
            raise unknown(f"{name} setting", key, model.Settings.model_fields)
    try:
        return model.Settings.model_validate({**presets[preset], **(changes or {})})
    except ValidationError as error:
        raise invalid("setting", error) from error
