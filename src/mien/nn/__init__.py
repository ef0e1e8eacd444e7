"""Recurrent layers and pooling over batches of clips that differ in length."""

from mien.nn.ragged import Ragged
from mien.nn.recurrent import GRU, LSTM, PeepholeLSTM, Recurrent, Run, State, run_together

__all__ = ["GRU", "LSTM", "PeepholeLSTM", "Ragged", "Recurrent", "Run", "State", "run_together"]
