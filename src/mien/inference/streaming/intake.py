"""From one modality's frames, as they are given, to its part of the network's next step."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mien.compiled import kernel
from mien.corpus.store import Modality
from mien.corpus.stream import Flags, Floats, Indices, Layout
from mien.errors import MienError
from mien.models.batch import Batch
from mien.training.compression import compressed
from mien.training.gathering import scale_and_pool
from mien.training.preprocessing import Preprocessing


class Intake:
    """`load` a chunk and `select` each frame. Then `keep` it, and `pool` once a step is whole."""

    def __init__(
        self, name: str, layout: Layout, fitted: Preprocessing, batch: Batch, clock: Indices
    ) -> None:
        """`clock[0]` is the number of the latest frame."""
        self.name, self._layout, self._shape = name, layout, (len(layout.columns),)
        self._components = fitted.components.get(name)
        scaler, size = fitted.scalers[name], fitted.timing.pool
        self._frame, trust = np.empty(len(scaler.centre), np.float32), np.ones(1, np.float32)
        self._trust = trust.data.cast("B").cast("f")
        waiting = np.tile(self._frame, (size, 1)), np.zeros(size, bool), trust.repeat(size)
        self.keep = partial(_keep, self._frame, trust, clock, *waiting)
        self._chunk: Floats | None = None
        self._chunk_trust: Floats | None = None
        first = np.zeros(1, np.int64)
        self.pool = partial(
            scale_and_pool,
            waiting,
            (scaler.centre[None].copy(), scaler.gain[None].copy(), first, scaler.energy_range),
            np.float32(fitted.limit),
            first,
            first + size,
            size,
            (batch.inputs[name].numpy(), batch.present.numpy(), batch.reliability.numpy()),
            list(batch.inputs).index(name),
        )

    def load(
        self, features: ArrayLike | None, present: ArrayLike | None, reliability: ArrayLike | None
    ) -> int | None:
        """Check a chunk, and return its number of frames, or None if the modality is left out."""
        self._chunk = self._chunk_trust = None
        if features is None:
            return None
        rows = self._numbers("features", features)
        if rows.shape[1:] != self._shape:
            if rows.shape != self._shape:
                raise MienError(
                    f"The {self.name!r} features must be (frames, {self._shape[0]}), or a single"
                    f" frame, not {rows.shape}."
                )
            rows = rows[None]
        if present is not None:
            given = self._per_frame("presence", present, len(rows)) > 0
            rows = np.where(given[:, None], rows, np.float32("nan"))
        if reliability is not None:
            self._chunk_trust = np.nan_to_num(
                self._per_frame("reliability", reliability, len(rows))
            )
        self._chunk = rows if self._components is None else self._compress(rows, self._components)
        return len(rows)

    def select(self, row: int) -> None:
        self._frame[...] = np.nan if self._chunk is None else self._chunk[row]
        self._trust[0] = 1.0 if self._chunk_trust is None else self._chunk_trust[row]

    def _numbers(self, what: str, values: ArrayLike) -> Floats:
        try:
            return np.asarray(values, np.float32)
        except (TypeError, ValueError) as error:
            raise MienError(f"The {what} of {self.name!r} must be numbers: {error}.") from error

    def _per_frame(self, what: str, values: ArrayLike, count: int) -> Floats:
        numbers = np.atleast_1d(self._numbers(what, values))
        if numbers.shape != (count,):
            raise MienError(f"The {what} of {self.name!r} must be ({count},), not {numbers.shape}.")
        return numbers

    def _compress(self, rows: Floats, components: Floats) -> Floats:
        finite = np.isfinite(rows)
        present: Flags = finite.any(axis=1)  # type: ignore[assignment]
        raw = Modality(self._layout, np.where(finite, rows, np.nan), present, np.empty(0, "f4"))
        values = compressed(raw, np.flatnonzero(present), components).values
        values[~present] = np.nan
        return values


@kernel
def _keep(
    frame: Floats, trust: Floats, clock: Indices, frames: Floats, present: Flags, trusts: Floats
) -> None:
    """Put a frame among those of its step, with NaN for whatever is not finite."""
    slot, count = clock[0] % len(frames), 0
    for column in range(len(frame)):
        finite = np.isfinite(frame[column])
        frames[slot, column] = frame[column] if finite else np.float32(np.nan)
        count += finite
    present[slot], trusts[slot] = count > 0, trust[0]
