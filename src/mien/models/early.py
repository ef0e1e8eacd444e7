"""Early fusion (the fusion paper's figure 1a), and its special case of one modality."""

from mien.errors import MienError
from mien.models.batch import Batch, Output
from mien.models.experts import PAPER, Expert, ExpertSettings
from mien.models.network import Network, Problem


class EarlyFusion(Network[ExpertSettings]):
    """One LSTM over the concatenated modalities."""

    Settings = ExpertSettings
    presets = {"paper": {**PAPER, "hidden_size": 150, "voice_hidden_size": None}}
    supports = ("clip", "frame")

    def __init__(self, problem: Problem, settings: ExpertSettings) -> None:
        super().__init__(problem, settings)
        self.expert = Expert(problem, list(problem.widths), settings)

    def forward(self, batch: Batch) -> Output:
        output: Output = self.expert(batch)
        return output


class Unimodal(EarlyFusion):
    """The LSTM of a single modality (section 3.1)."""

    presets = {"paper": {**PAPER}}

    def __init__(self, problem: Problem, settings: ExpertSettings) -> None:
        if len(problem.widths) > 1:
            names = ", ".join(problem.widths)
            raise MienError(f"lstm reads one modality; choose one of {names} with --modalities.")
        super().__init__(problem, settings)
