"""Both papers' equations, written out in float64 one step at a time."""

import numpy as np
import pytest
import torch
from literal import LENGTHS, affine, array, clips, lstm
from scipy.special import expit as sigmoid
from scipy.special import softmax

import mien
from mien.corpus import Target, Task
from mien.corpus.simulation import DELAY, simulate_recordings
from mien.models.batch import Batch
from mien.models.caf import reliability_loss
from mien.models.network import Problem
from mien.models.registry import MODELS, settings_for
from mien.nn import Ragged
from mien.training.losses import activate, task_loss


def build(name, task, widths, **changes):
    torch.manual_seed(0)
    settings = settings_for(name, changes={"hidden_size": 6, **changes})
    network = MODELS[name](Problem(task=task, widths=widths), settings).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    rows = sum(LENGTHS)
    inputs = {modality: torch.randn(rows, width) for modality, width in widths.items()}
    present = torch.ones(rows, len(widths), dtype=bool)
    return network, Batch(Ragged(LENGTHS), inputs, present, torch.rand(rows, len(widths)))


def gru(module, x):
    w_x, w_h, b_x, b_h = map(array, module.weights(0, 0)[:4])
    h, states = np.zeros(w_h.shape[1]), []
    for x_t in x:
        (x_r, x_z, x_n), (h_r, h_z, h_n) = np.split(w_x @ x_t + b_x, 3), np.split(w_h @ h + b_h, 3)
        r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
        h = (1 - z) * np.tanh(x_n + r * h_n) + z * h
        states.append(h)
    return np.array(states)


@pytest.mark.parametrize("modality_gate", [True, False])
@pytest.mark.parametrize("temporal_gate", [True, False])
def test_hgmn_equations_1_to_12(modality_gate, temporal_gate):
    task = Task(kind="classes", targets=[Target(name="y", classes=("a", "b", "c"))])
    widths = {"l": 5, "v": 3, "a": 4}
    network, batch = build(
        "hgmn", task, widths, modality_gate=modality_gate, temporal_gate=temporal_gate
    )
    output = network(batch)

    for clip, inputs in enumerate(zip(*map(clips, batch.inputs.values()), strict=True)):
        h = [
            np.hstack([lstm(encoder, w), lstm(encoder, w[::-1], direction=1)[::-1]])  # 1, 2
            for encoder, w in zip(network.encoders, inputs, strict=True)
        ]
        a = np.array([h_m.mean(axis=1) for h_m in h])  # 3
        s = softmax(a * modality_gate, axis=0)  # 4
        z = sum(h_m * s_m[:, None] for h_m, s_m in zip(h, s, strict=True))  # 5
        z_gru = gru(network.gru, z)  # 6
        big_s = softmax(z_gru.T, axis=1)  # 7
        m = z_gru * big_s.T if temporal_gate else z_gru  # 8
        d_tg = m.max(axis=0)  # 9
        d_mg = np.tanh(affine(network.dense, z.mean(axis=0)))  # 10
        p = softmax(affine(network.head, np.concatenate([d_tg, d_mg])))  # 11, 12
        np.testing.assert_allclose(array(activate(task, output.values)[clip]), p, atol=1e-5)
        if modality_gate:
            np.testing.assert_allclose(array(output.weights[clip]), s.mean(axis=1), atol=1e-5)


def test_fusion_equations_1_to_5():
    task = Task(kind="regression", resolution="frame", targets=[Target(name="u"), Target(name="w")])
    alpha, beta = {"u": 0.0, "w": 0.04}, {"u": 0.3, "w": 0.02}
    network, batch = build(
        "caf",
        task,
        {"voice": 3, "face": 4},
        layers=2,
        loss="mse",
        reliability_input=False,
        alpha=alpha,
        beta=beta,
    )
    labels = torch.randn(sum(LENGTHS), 2)
    output = network(batch)

    x_a, x_v = map(array, batch.inputs.values())
    h_a, h_v = (
        np.vstack([lstm(expert.lstm, lstm(expert.lstm, clip), layer=1) for clip in clips(x)])
        for expert, x in zip(network.experts, batch.inputs.values(), strict=True)
    )
    f_a, f_v = affine(network.experts[0].head[1], h_a), affine(network.experts[1].head[1], h_v)
    g_a, g_v = array(batch.reliability).T
    total = 0
    for k, target in enumerate(task.names):
        w_g = array(network.gate.weight[2 * k] - network.gate.weight[2 * k + 1])
        lam = sigmoid(np.hstack([h_a, h_v, x_a, x_v]) @ w_g)  # 3
        y = lam * f_a[:, k] + (1 - lam) * f_v[:, k]  # 2
        l_g = (alpha[target] * (g_a - lam) ** 2 + beta[target] * (g_v - (1 - lam)) ** 2) / 2  # 4
        total += ((y - array(labels[:, k])) ** 2 / 2 + l_g).sum()  # 5
        np.testing.assert_allclose(array(output.weights[:, k, 0]), lam, atol=1e-5)
        np.testing.assert_allclose(array(output.values[:, k]), y, atol=1e-5)

    loss = task_loss(task, network.settings, output.values, labels) + output.penalty
    assert loss.item() * labels.numel() == pytest.approx(total, rel=1e-5)


def test_fusion_equation_6_is_the_gradient():
    alpha, beta = 0.04, 0.02
    lam, g_a, g_v = torch.rand(3, 50, dtype=torch.float64, generator=torch.manual_seed(0))
    lam = lam.clone().requires_grad_()
    weights = torch.stack([lam, 1 - lam], dim=-1).unsqueeze(1)
    strength = torch.tensor([[alpha, beta]], dtype=torch.float64)
    reliability_loss(weights, torch.stack([g_a, g_v], dim=-1), strength).sum().backward()
    torch.testing.assert_close(lam.grad, beta * g_v - alpha * g_a - beta + (alpha + beta) * lam)


def test_the_paper_preset_is_section_4_2():
    settings = settings_for("caf", "paper")
    task = Task(
        kind="regression",
        resolution="frame",
        targets=[Target(name="arousal"), Target(name="valence")],
    )
    network = MODELS["caf"](Problem(task=task, widths={"face": 400, "voice": 76}), settings)
    assert [(e.lstm.num_layers, e.lstm.hidden_size) for e in network.experts] == [
        (2, 120),
        (2, 100),
    ]
    schedule = [(phase.epochs, phase.learning_rate) for phase in network.phases()]
    assert schedule == [(100, 0.01), (100, 0.01), (10, 0.001)]
    assert (settings.batch_size, settings.scaling, settings.loss) == (256, "minmax", "mse")
    torch.testing.assert_close(network.strength, torch.tensor([[0, 0], [0.02, 0.04]]))
    assert settings_for("early", "paper").hidden_size == 150


def test_the_gate_follows_the_reliable_modality_and_beats_fixed_weights():
    corpus = simulate_recordings(count=40, frames=300)
    test, settings = corpus.split("test"), {"epochs": 15, "hidden_size": 16}
    caf = mien.train(corpus, "caf", settings=settings)
    rivals = [mien.train(corpus, "late", settings=settings)] + [
        mien.train(corpus, "lstm", settings=settings, modalities=[name])
        for name in ("voice", "face")
    ]
    best_rival = max(rival.evaluate(test).scores.mean["ccc"] for rival in rivals)
    assert caf.evaluate(test).scores.mean["ccc"] > best_rival + 0.02
    assert abs(caf.card.timing.delay - DELAY) <= 1

    # A row's gate belongs to the frame that its prediction was made from.
    on_voice = caf.predict(test).groupby("id")["valence:weight:voice"].shift(-caf.card.timing.delay)
    faceless = ~test.modalities["face"].present[test.steps]
    crosstalk = test.modalities["voice"].reliability[test.steps] < 0.4
    assert on_voice[faceless].mean() > 0.7
    assert on_voice[crosstalk].mean() < 0.3
