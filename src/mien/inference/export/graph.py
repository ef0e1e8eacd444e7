"""A whole pipeline in torch's operators, on padded clips, to be traced."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, pad

from mien.inference.export.padded import Body, Padded
from mien.models.batch import Batch
from mien.training.losses import activate
from mien.training.pipeline import Pipeline
from mien.training.timing import binomial_filter


class Graph(nn.Module):
    """Takes the inputs in the order of `names`. B clips have T frames, or S steps once pooled."""

    def __init__(self, pipeline: Pipeline, names: Sequence[str]) -> None:
        super().__init__()
        self.pipeline, self.fitted, self.names = pipeline, pipeline.preprocessing, names
        self.bodies: list[Body] = []

    def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
        given = dict(zip(self.names, tensors, strict=True))
        lengths, fitted = given["lengths"], self.fitted
        real = torch.arange(tensors[0].shape[1]) < lengths[:, None]  # (B, T)
        batch = self._batch(given, real)
        output = self.pipeline.predictor(batch)

        values, weights = output.values * torch.tensor(self.pipeline.gains), output.weights
        prior, even = torch.tensor(fitted.prior), torch.tensor(1 / len(fitted.widths))
        seen = batch.steps.sum(batch.present.float()).sum(1) > 0  # (B,)
        on_frames = self.pipeline.task.resolution == "frame"
        if on_frames:
            values = self._smooth(self._to_frames(values, batch, real, prior), lengths)
            weights = None if weights is None else self._to_frames(weights, batch, real, even)

        values = activate(self.pipeline.task, _where(seen, values, prior))
        values = values * torch.tensor(fitted.label_spread) + torch.tensor(fitted.label_centre)
        outputs = {"values": values}
        if len(margins := self.pipeline.margins):
            outputs["low"] = values - torch.tensor(margins)
            outputs["high"] = values + torch.tensor(margins)
        if weights is not None:
            outputs["weights"] = _where(seen, weights, even)
        if on_frames:
            return {name: _where(real, x, torch.tensor(torch.nan)) for name, x in outputs.items()}
        return outputs

    def _batch(self, given: dict[str, Tensor], real: Tensor) -> Batch:
        inputs, present, reliability = {}, [], []
        frames = self._pool(real[..., None].float())  # (B, S, 1)
        for name, scaler in self.fitted.scalers.items():
            x = given[f"features:{name}"]
            has = (real & _finite(x).any(-1))[..., None]  # (B, T, 1)
            count = trust = self._pool(has.float())
            least, most = scaler.energy_range.tolist()
            if most > least:
                level = given[f"reliability:{name}"]
                level = (level.masked_fill(level.isnan(), 0) - least) / (most - least)
                trust = self._pool(level.clamp(0, 1)[..., None] * has)
            inputs[name] = (self._pool(self._scale(name, x) * has) / count.clamp(1)).flatten(0, 1)
            present.append((count > 0).flatten(0, 1))
            reliability.append((trust / frames.clamp(1)).flatten(0, 1))
        steps = Padded((frames[..., 0] > 0).sum(1), frames.shape[1], self.bodies)
        # To a network whose context is the group, the clips of one call form one.
        groups = Padded(real.any(1).sum()[None], real.shape[0], self.bodies)
        return Batch(steps, inputs, torch.cat(present, 1), torch.cat(reliability, 1), groups=groups)

    def _scale(self, name: str, x: Tensor) -> Tensor:
        scaler, limit = self.fitted.scalers[name], self.fitted.limit
        if (components := self.fitted.components.get(name)) is not None:
            own, wide = x[..., : -len(components)], x[..., -len(components) :]
            x = torch.cat([own, wide.masked_fill(~_finite(wide), 0) @ torch.tensor(components)], -1)
        z = (x - torch.tensor(scaler.centre)) * torch.tensor(scaler.gain)
        return z.clamp(-limit, limit).masked_fill(~_finite(x), 0)

    def _pool(self, x: Tensor) -> Tensor:
        """The sum over each step's frames: (B, T, D) to (B, S, D)."""
        if (pool := self.fitted.timing.pool) == 1:
            return x
        steps, width = (x.shape[1] + pool - 1) // pool, int(x.shape[2])
        whole = pad(x, (0, 0, 0, pool - 1))[:, : steps * pool]
        return whole.reshape(x.shape[0], steps, pool, width).sum(2)

    def _to_frames(self, rows: Tensor, batch: Batch, real: Tensor, fill: Tensor) -> Tensor:
        delayed = torch.arange(real.shape[1]) - self.fitted.timing.delay
        frames = batch.steps.pad(rows).index_select(1, delayed.clamp(0) // self.fitted.timing.pool)
        return _where(delayed[None] >= 0, frames, fill)

    def _smooth(self, frames: Tensor, lengths: Tensor) -> Tensor:
        if not (reach := self.fitted.timing.smoothing):
            return frames
        targets = int(frames.shape[2])
        around = (torch.arange(frames.shape[1] + 2 * reach) - reach).clamp(0)
        held = torch.minimum(around[None], lengths[:, None] - 1)[:, None].expand(-1, targets, -1)
        taps = torch.tensor(binomial_filter(reach)).repeat(targets, 1, 1)
        return conv1d(frames.transpose(1, 2).gather(2, held), taps, groups=targets).transpose(1, 2)


def _finite(x: Tensor) -> Tensor:
    return x.abs() < torch.inf


def _where(condition: Tensor, x: Tensor, otherwise: Tensor) -> Tensor:
    """`condition` is on the leading axes."""
    return torch.where(condition[(..., *[None] * (x.ndim - condition.ndim))], x, otherwise)
