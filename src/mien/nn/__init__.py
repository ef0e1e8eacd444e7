"""Recurrent layers and pooling over batches of clips that differ in length."""

from mien.nn.folding import fold
from mien.nn.gates import modality_gate
from mien.nn.layers import Dropout, Linear
from mien.nn.memory import GatedMemory
from mien.nn.ragged import Ragged
from mien.nn.recurrent import GRU, LSTM, PeepholeLSTM, Recurrent, Run, State, run_together

__all__ = [
    "GRU",
    "LSTM",
    "Dropout",
    "GatedMemory",
    "Linear",
    "PeepholeLSTM",
    "Ragged",
    "Recurrent",
    "Run",
    "State",
    "fold",
    "modality_gate",
    "run_together",
]
