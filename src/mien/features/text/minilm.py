"""The default text model in numpy.

Importing PyTorch and transformers takes longer than all of a short recording's extraction.
"""

import json
import math
from collections.abc import Sequence

import numpy as np
import safetensors.numpy

from mien.compiled import kernel
from mien.corpus.stream import Floats, Indices
from mien.errors import needs_extra
from mien.features.pretrained import loading
from mien.features.text.pieces import split_windows

NAME = "sentence-transformers/all-MiniLM-L6-v2"

_PIECES_AT_ONCE = 1024


class MiniLM:
    """BERT's forward pass (Devlin et al. 2019), on windows that lie end to end without padding."""

    def __init__(self) -> None:
        with needs_extra("media", "A pretrained model"):
            from tokenizers import Tokenizer

        with loading(NAME, weights=True) as folder:
            self._tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text("utf-8"))
            self._config = json.loads((folder / "config.json").read_bytes())
            self._weights = safetensors.numpy.load_file(folder / "model.safetensors")

    def encode(self, transcripts: Sequence[Sequence[str]]) -> list[Floats]:
        """For each transcript, (words, width): the mean of the last layer over a word's pieces."""
        windows = split_windows(self._tokenizer, transcripts)
        ends = np.cumsum([len(words) for words in transcripts])
        sums = np.zeros((ends[-1] + 1, self._config["hidden_size"]), np.float32)
        counts = np.zeros((len(sums), 1), np.float32)
        step = max(1, _PIECES_AT_ONCE // max(len(window.pieces) for window in windows))
        for first in range(0, len(windows), step):
            pieces, owners = zip(*windows[first : first + step], strict=True)
            np.add.at(sums, np.concatenate(owners), self._forward(pieces))
            np.add.at(counts, np.concatenate(owners), 1)
        return np.split(sums / counts.clip(min=1), ends)[:-1]

    def _forward(self, windows: Sequence[Indices]) -> Floats:
        """(pieces, width)"""
        words, places, kinds = (
            self._weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        x = np.concatenate([words[pieces] + kinds[0] + places[: len(pieces)] for pieces in windows])
        x = self._normalise("embeddings", x)
        joins = np.cumsum([len(pieces) for pieces in windows])[:-1]
        for index in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            queries, keys, values = (
                np.split(self._dense(f"{layer}.attention.self.{role}", x), joins)
                for role in ("query", "key", "value")
            )
            seen = np.concatenate(list(map(self._attend, queries, keys, values)))
            x = self._add(f"{layer}.attention.output", x, seen)
            x = self._add(
                f"{layer}.output", x, _gelu(self._dense(f"{layer}.intermediate.dense", x))
            )
        return x

    def _attend(self, *roles: Floats) -> Floats:
        """One window's attention, from its queries, keys and values."""
        heads = self._config["num_attention_heads"]
        query, key, value = (x.reshape(len(x), heads, -1).swapaxes(0, 1) for x in roles)
        scores = query @ key.mT / query.shape[2] ** 0.5
        shares = np.exp(scores - scores.max(axis=2, keepdims=True))
        mixed: Floats = shares @ value / shares.sum(axis=2, keepdims=True)
        return mixed.swapaxes(0, 1).reshape(roles[0].shape)

    def _add(self, name: str, x: Floats, change: Floats) -> Floats:
        return self._normalise(name, x + self._dense(f"{name}.dense", change))

    def _dense(self, name: str, x: Floats) -> Floats:
        y: Floats = x @ self._weights[f"{name}.weight"].T
        y += self._weights[f"{name}.bias"]
        return y

    def _normalise(self, name: str, x: Floats) -> Floats:
        y: Floats = x - x.mean(axis=1, keepdims=True)
        y /= np.sqrt(np.vecdot(y, y)[:, None] / y.shape[1] + self._config["layer_norm_eps"])
        y *= self._weights[f"{name}.LayerNorm.weight"]
        y += self._weights[f"{name}.LayerNorm.bias"]
        return y


@kernel
def _gelu(x: Floats) -> Floats:
    y = np.empty_like(x)
    for row in range(len(x)):
        for column in range(x.shape[1]):
            value = x[row, column]
            y[row, column] = value * (1 + math.erf(value * np.float32(0.5**0.5))) / 2
    return y
