"""The baselines: HGMN and the peephole LSTM as a competent user would write them in PyTorch."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


class HGMN(nn.Module):
    """Packed, or else padded and unmasked, which is quicker but lets padding into the result."""

    def __init__(self, widths, d, packed):
        super().__init__()
        self.packed = packed
        self.encoders = nn.ModuleList(
            nn.LSTM(width, d, bidirectional=True, batch_first=True) for width in widths
        )
        self.gru = nn.GRU(2 * d, d, batch_first=True)
        self.dense = nn.Linear(2 * d, 2 * d)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(3 * d, 1))

    def recur(self, layer, x, lengths):
        if not self.packed:
            return layer(x)[0]
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(layer(packed)[0], batch_first=True)[0]

    def forward(self, inputs, lengths):
        pairs = zip(self.encoders, inputs, strict=True)
        h = torch.stack([self.recur(layer, x, lengths) for layer, x in pairs], 2)
        z = (h * h.mean(-1, keepdim=True).softmax(2)).sum(2)
        g = self.recur(self.gru, z, lengths)
        if self.packed:
            padding = (torch.arange(g.shape[1]) >= lengths[:, None])[..., None]
            m = g * g.masked_fill(padding, -torch.inf).softmax(1)
            m, mean = m.masked_fill(padding, -torch.inf), z.sum(1) / lengths[:, None]
        else:
            m, mean = g * g.softmax(1), z.mean(1)
        return self.head(torch.cat([m.max(1).values, self.dense(mean).tanh()], -1))[:, 0]


class Clips:
    """Scaled and padded beforehand, and held in memory. A batch is cut to its longest clip."""

    def __init__(self, modalities, labels):
        self.inputs = [pad_sequence(list(map(torch.from_numpy, m)), True) for m in modalities]
        self.lengths = torch.tensor([len(clip) for clip in modalities[0]])
        self.labels = torch.from_numpy(labels)

    def batch(self, clips):
        lengths = self.lengths[clips]
        return [x[clips, : lengths.max()] for x in self.inputs], lengths


def train(model, optimiser, data, batches):
    model.train()
    for clips in batches:
        optimiser.zero_grad()
        nn.functional.l1_loss(model(*data.batch(clips)), data.labels[clips]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimiser.step()


@torch.inference_mode()
def predict(model, data, clips):
    return torch.cat([model.eval()(*data.batch(batch)) for batch in clips.split(128)])


def peephole_cell(x, h, c, weight, peephole):
    i, f, g, o = torch.addmm(x, h, weight.T).chunk(4, 1)
    c = i.addcmul(peephole[0], c).sigmoid() * g.tanh() + f.addcmul(peephole[1], c).sigmoid() * c
    return o.addcmul(peephole[2], c).sigmoid() * c.tanh(), c


def peephole_stack(layer, x, cell):
    """A step loop over `layer`'s weights, with the input product hoisted. `x` is (T, B, D)."""
    for depth in range(layer.num_layers):
        w, outputs = layer.weights(depth), []
        peephole = w.peephole.unbind()
        h, c = x.new_zeros(2, x.shape[1], layer.hidden_size)
        for step in nn.functional.linear(x, w.input, w.input_bias + w.hidden_bias):
            h, c = cell(step, h, c, w.hidden, peephole)
            outputs.append(h)
        x = torch.stack(outputs)
    return x
