"""Each neural baseline, written out in float64 for one clip and one step at a time."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from literal import LENGTHS, affine, array, clips, lstm
from scipy.special import expit as sigmoid
from scipy.special import softmax
from toy import quick, toy_arrays, toy_corpus

import mien
from mien.corpus import Target, Task
from mien.models.batch import Batch
from mien.models.network import Problem
from mien.models.registry import MODELS, settings_for
from mien.models.settings import NeuralSettings
from mien.nn import Ragged
from mien.training.losses import activate

NEURAL = ["ef-lstm", "sal-cnn", "tfn", "bc-lstm", "df", "marn", "mfn", "graph-mfn", "lmf", "mult"]
WIDTHS = {"text": 5, "voice": 3, "face": 4}
PAIR = Target(name="a"), Target(name="b")
TASKS = {
    "regression": Task(kind="regression", targets=PAIR),
    "multilabel": Task(kind="multilabel", targets=PAIR),
    "classes": Task(
        kind="classes",
        targets=(Target(name="a", classes=("x", "y", "z")), Target(name="b", classes=("x", "y"))),
    ),
}


def build(name, kind="regression", widths=WIDTHS, grouped=False, **changes):
    torch.manual_seed(0)
    problem = Problem(task=TASKS[kind], widths=widths, speakers=2, grouped=grouped)
    network = MODELS[name](problem, settings_for(name, changes={"hidden_size": 6, **changes}))
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    inputs = {modality: torch.randn(sum(LENGTHS), width) for modality, width in widths.items()}
    present = torch.ones(sum(LENGTHS), len(widths))
    return network.eval(), Batch(Ragged(LENGTHS), inputs, present.bool(), present)


def each_clip(batch):
    """Per clip, its steps in each modality."""
    return list(zip(*map(clips, batch.inputs.values()), strict=True))


def assert_follows(network, batch, literal):
    expected = [literal(*clip) for clip in each_clip(batch)]
    np.testing.assert_allclose(array(network(batch).values), expected, rtol=2e-4, atol=2e-5)


def relu(x):
    return np.maximum(x, 0)


def mlp(module, x, depth):
    """`depth` linear layers with a ReLU between each and the next."""
    first, *others = (m for m in module.modules() if isinstance(m, torch.nn.Linear))
    assert len(others) == depth - 1
    x = affine(first, x)
    for layer in others:
        x = affine(layer, relu(x))
    return x


def lstm_step(gates, c):
    i, f, g, o = np.split(gates, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def convolve(module, x):
    taps = np.split(array(module.taps.weight), module.taps.out_features // module.out_features)
    biases = array(module.taps.bias).reshape(len(taps), -1)
    lags = list(enumerate(zip(taps[::-1], biases[::-1], strict=True)))
    return np.array(
        [sum(w @ x[t - lag] + b for lag, (w, b) in lags if lag <= t) for t in range(len(x))]
    )


def test_ef_lstm():
    net, batch = build("ef-lstm", layers=2)
    assert_follows(
        net, batch, lambda *x: mlp(net.head, lstm(net.lstm, lstm(net.lstm, np.hstack(x)), 1)[-1], 2)
    )


def tensor_of(net, text, *others):
    words, *rest = net.embeddings
    z = [mlp(words.layers, lstm(words.lstm, text)[-1], 1)]
    z += [relu(mlp(m.layers, x.mean(0), 3)) for m, x in zip(rest, others, strict=True)]
    return np.einsum("i,j,k->ijk", *(np.r_[1, z_m] for z_m in z))


def test_tfn():
    net, batch = build("tfn")
    assert_follows(net, batch, lambda *x: mlp(net.head, tensor_of(net, *x).ravel(), 3))


def test_lmf_is_a_low_rank_weight_on_the_whole_tensor():
    net, batch = build("lmf", rank=3)
    factors = [np.c_[array(f.bias), array(f.weight)].reshape(2, 3, -1) for f in net.factors]
    weight = np.einsum("r,ori,orj,ork->oijk", array(net.rank_weights), *factors)
    assert_follows(
        net, batch, lambda *x: np.tensordot(weight, tensor_of(net, *x), 3) + array(net.bias)
    )


def memory_fusion(net, xs, fuse):
    """`fuse(before, now)` takes each modality's (h, c)."""
    states = [(np.zeros(layer.hidden_size),) * 2 for layer in net.lstms]
    memory, u = net.memory, np.zeros(net.settings.memory_size)
    first = np.c_[array(memory.from_input.weight), array(memory.from_memory.weight)]
    for x_t in zip(*xs, strict=True):
        before, states = states, []
        for layer, x, (h, c) in zip(net.lstms, x_t, before, strict=True):
            w, r, b_w, b_r = map(array, layer.weights(0)[:4])
            states.append(lstm_step(w @ x + r @ h + b_w + b_r, c))
        c_hat = fuse(before, states)
        hidden = relu(first @ np.r_[c_hat, u] + array(memory.from_input.bias))
        one, two = np.split(hidden, [net.settings.retain_size])
        u_hat = np.tanh(mlp(net.proposal, c_hat, 2))
        u = sigmoid(affine(memory.retain, one)) * u + sigmoid(affine(memory.update, two)) * u_hat
    return mlp(net.head, np.concatenate([*(h for h, _ in states), u]), 2)


def test_mfn():
    net, batch = build("mfn", voice_hidden_size=4, retain_size=7, update_size=20, memory_size=18)

    def attend(before, now):
        c_star = np.concatenate([c for _, c in before + now])
        return softmax(mlp(net.attention, c_star, 2)) * c_star

    assert_follows(net, batch, lambda *x: memory_fusion(net, x, attend))


def test_graph_mfn_has_nineteen_edges():
    net, batch = build("graph-mfn", voice_hidden_size=4, vertex_size=5, graph_size=7)

    def graph(before, now):
        v = {
            name: relu(mlp(single, np.r_[old[0], new[0]], 1))
            for name, single, old, new in zip("lav", net.singles, before, now, strict=True)
        }
        alpha = list(sigmoid(mlp(net.graph.efficacies, np.r_[v["l"], v["a"], v["v"]], 3)))
        assert len(alpha) == 19
        edges = {
            "la": "l a",
            "lv": "l v",
            "av": "a v",
            "lav": "l a v la lv av",
            "T": "l a v la lv av lav",
        }
        for (name, parents), network in zip(edges.items(), net.graph.networks, strict=True):
            v[name] = mlp(network, np.hstack([alpha.pop(0) * v[p] for p in parents.split()]), 2)
        return v["T"]

    assert_follows(net, batch, lambda *x: memory_fusion(net, x, graph))


def test_marn_gives_each_attention_its_own_softmax():
    net, batch = build("marn", attentions=2)
    block, from_code = net.block, np.split(array(net.from_code.weight), 3)

    def literal(*xs):
        h, c, z = np.zeros((3, 6)), np.zeros((3, 6)), np.zeros(18)
        for x_t in zip(*xs, strict=True):
            for m, x in enumerate(x_t):
                gates = affine(net.from_input[m], x) + h[m] @ array(net.from_state[m])
                h[m], c[m] = lstm_step(gates + from_code[m] @ z, c[m])
            rows = [softmax(a) * h.ravel() for a in np.split(mlp(block.attend, h.ravel(), 2), 2)]
            slices = [np.hstack([np.split(row, 3)[m] for row in rows]) for m in range(3)]
            s = [relu(stacked(block.reduce, m, slices[m])) for m in range(3)]
            z = mlp(block.combine, np.hstack(s), 2)
        return mlp(net.head, np.r_[h.ravel(), z], 2)

    assert_follows(net, batch, literal)


def stacked(layer, s, x):
    return x @ array(layer.weight[s]) + array(layer.bias[s, 0])


def transformer(module, s, x, source=None):
    def norm(layer, x):
        z = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return z * array(layer.weight[s]) + array(layer.bias[s])

    def embed(x):
        steps, d = x.shape
        wave = np.sin, np.cos
        code = [
            [wave[j % 2](t / 1e4 ** (2 * (j // 2) / d)) for j in range(d)]
            for t in range(1, steps + 1)
        ]
        return np.sqrt(d) * x + code

    x = embed(x)
    for block in module.blocks:
        q = stacked(block.query, s, norm(block.norm, x))
        keys = norm(block.norm, x if source is None else embed(source))
        k, v = np.hsplit(stacked(block.key_value, s, keys), 2)
        heads = zip(*(np.hsplit(part, block.heads) for part in (q, k, v)), strict=True)
        y = np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), 1) @ v for q, k, v in heads])
        x = x + stacked(block.merge, s, y)
        second_norm, widen, _, _, narrow = block.feed_forward
        x = x + stacked(narrow, s, relu(stacked(widen, s, norm(second_norm, x))))
    return norm(module.norm, x)


@pytest.mark.parametrize("training", [False, True])
def test_mult(training):
    net, batch = build("mult", heads=4, dropout=0, attention_dropout=1e-12)

    def literal(*xs):
        x = [convolve(*pair) for pair in zip(net.convolutions, xs, strict=True)]
        last = []
        for target in range(3):
            sources = enumerate((x[m] for m in range(3) if m != target), start=2 * target)
            z = np.hstack([transformer(net.crossmodal, s, x[target], x_s) for s, x_s in sources])
            last.extend(transformer(net.temporal, target, z)[-1])
        return affine(net.head, last + mlp(net.residual, np.array(last), 2))

    assert_follows(net.train(training), batch, literal)


def of_lengths(lengths):
    present = torch.ones(sum(lengths), len(WIDTHS))
    inputs = {name: torch.randn(sum(lengths), width) for name, width in WIDTHS.items()}
    return Batch(Ragged(lengths), inputs, present.bool(), present)


def test_mult_takes_a_batch_apart_around_a_long_clip(monkeypatch):
    (net, _), batch = build("mult"), of_lengths([3, 5, 200, 4, 2, 6])
    assert len(batch.steps.parts()) > 2
    apart = net(batch).values
    monkeypatch.setattr(Ragged, "parts", lambda steps: [steps])
    torch.testing.assert_close(apart, net(batch).values)


@pytest.mark.parametrize(("dropout", "most"), [(0, 10_000), (0.1, 1000)])
def test_mult_refuses_a_clip_that_is_too_long(dropout, most):
    net, _ = build("mult", attention_dropout=dropout)
    with pytest.raises(mien.MienError, match=f"at most {most:,}"):
        net.train()(of_lengths([most + 1]))


def two_levels(net, xs):
    def contextual(level, x):
        h = np.c_[lstm(level.lstm, x), lstm(level.lstm, x[::-1], direction=1)[::-1]]
        return mlp(level.dense, h, 1)

    z = np.hstack([np.tanh(contextual(*pair)) for pair in zip(net.unimodal, xs, strict=True)])
    return mlp(net.multimodal.head, relu(contextual(net.multimodal, z)), 1)


@pytest.mark.parametrize(("groups", "cuts"), [(Ragged([2, 1]), [2]), (None, [1, 2])])
def test_bc_lstm_runs_over_the_clips_of_a_group(groups, cuts):
    net, batch = build("bc-lstm", grouped=True)
    means = [np.split(np.array([c.mean(0) for c in clips(x)]), cuts) for x in batch.inputs.values()]
    expected = np.vstack([two_levels(net, group) for group in zip(*means, strict=True)])
    np.testing.assert_allclose(
        array(net(replace(batch, groups=groups)).values), expected, atol=1e-5
    )


def test_bc_lstm_runs_over_steps_without_groups():
    net, batch = build("bc-lstm")
    assert_follows(net, batch, lambda *x: two_levels(net, x).mean(0))


@pytest.mark.parametrize(
    ("group", "grouped"), [(None, False), (np.arange(36), False), (np.arange(36) // 3, True)]
)
def test_the_training_clips_decide_what_bc_lstm_runs_over(group, grouped):
    corpus = mien.Corpus.from_arrays(**toy_arrays() | {"group": group})
    model = mien.train(corpus, "bc-lstm", settings=quick("bc-lstm"))
    together, alone = model.predict(corpus), model.predict(corpus.subset(np.arange(36) == 0))
    assert np.isclose(together["a"][0], alone["a"][0], atol=1e-6) != grouped


def decisions(net, xs):
    logits = [mlp(expert, x.mean(0), 3) for expert, x in zip(net.experts, xs, strict=True)]
    return array(activate(net.problem.task, torch.tensor(np.array(logits))))


@pytest.mark.parametrize("kind", TASKS)
def test_df_votes_among_the_modalities_that_a_clip_has(kind):
    net, batch = build("df", kind)
    batch.present[: LENGTHS[0], 1] = False
    batch.inputs["voice"][: LENGTHS[0]] = 0
    first, *others = (decisions(net, xs) for xs in each_clip(batch))
    expected = [first[[0, 2]].mean(0), *(votes.mean(0) for votes in others)]
    np.testing.assert_allclose(array(activate(TASKS[kind], net(batch).values)), expected, atol=1e-5)


@pytest.mark.parametrize("kind", TASKS)
def test_df_network_reads_each_confidence_and_its_complement(kind):
    net, batch = build("df", kind, combiner="network")

    def literal(*xs):
        c = decisions(net, xs)
        return mlp(net.combiner, (np.c_[c, 1 - c] if kind == "multilabel" else c).ravel(), 2)

    assert_follows(net, batch, literal)
    assert [phase.name for phase in net.phases()] == [*WIDTHS, "fusion"]


def test_a_mean_leaves_out_absent_steps():
    net, batch = build("df")
    batch.inputs["face"][:5] = torch.tensor([1.0, 2.0, 3.0, 4.0])
    before = net(batch).values
    batch.present[1:4, 2], batch.inputs["face"][1:4] = False, 0
    torch.testing.assert_close(net(batch).values, before)


def test_sal_cnn_and_its_phases():
    net, batch = build("sal-cnn", sparsity=0.3, noise=2)

    def encode(cnn, x):
        x = np.tanh(convolve(cnn.second, np.tanh(convolve(cnn.first, x))))
        return np.tanh(affine(cnn.dense, x.max(0)))

    g = np.array([np.hstack(list(map(encode, net.encoders, xs))) for xs in each_clip(batch)])
    h = np.array([[0, 1], [0, 0], [1, 0]]) @ array(net.identities)
    batch = replace(batch, speakers=torch.tensor([1, -1, 0]))
    plain, selection, addition = net.phases()
    np.testing.assert_allclose(array(plain.forward(batch).values), mlp(net.f, g, 2), atol=1e-5)

    penalty = (0.5 * (g - h) ** 2 + 0.3 * abs(h)).sum() / 3
    assert selection.forward(batch).penalty.item() == pytest.approx(penalty, rel=1e-5)

    torch.manual_seed(1)
    noisy = mlp(net.f, g + h * 2 * array(torch.randn(g.shape)), 2)
    torch.manual_seed(1)
    np.testing.assert_allclose(array(addition.forward(batch).values), noisy, atol=1e-5)
    assert set(addition.parameters) == set(net.f.parameters())


def test_selection_finds_each_speakers_mean_beyond_the_threshold():
    corpus = toy_corpus()
    settings = quick("sal-cnn", selection_epochs=100, patience=100, batch_size=64, weight_decay=0)
    pipeline = mien.train(corpus, "sal-cnn", settings=settings | {"speaker_noise": 0}).pipeline
    net, training = pipeline.predictor, corpus.split("train")
    means = array(net.g(pipeline.examples(training).batch(np.arange(24)))).reshape(4, 6, -1).mean(1)
    expected = np.sign(means) * relu(abs(means) - net.settings.sparsity)
    assert abs(expected).max() > 0.15
    np.testing.assert_allclose(array(net.identities), expected, atol=0.04)


def test_sal_cnn_asks_for_speakers():
    corpus = mien.Corpus.from_arrays(**toy_arrays() | {"speaker": None})
    with pytest.raises(mien.MienError, match="add a `speaker` column"):
        mien.train(corpus, "sal-cnn")


def test_sal_cnn_refuses_to_train_on_too_many_speakers():
    problem = Problem(task=TASKS["regression"], widths=WIDTHS, speakers=30_001)
    with pytest.raises(mien.MienError, match="at most 30,000"):
        MODELS["sal-cnn"](problem, settings_for("sal-cnn", changes={"hidden_size": 1})).phases()


def many(count):
    return {f"sensor{i}": 2 for i in range(count)}


@pytest.mark.parametrize(("count", "entries"), [(1, 65), (2, 65**2), (3, 21**3), (13, 2**13)])
def test_tfn_narrows_its_embeddings_to_fit_the_tensor(count, entries):
    net, batch = build("tfn", widths=many(count), hidden_size=64)
    assert net.head[0].in_features == entries
    assert net(batch).values.isfinite().all()


@pytest.mark.parametrize(("name", "count"), [("tfn", 14), ("graph-mfn", 6)])
def test_too_many_modalities_are_refused(name, count):
    with pytest.raises(mien.MienError, match=f"{name}.* {count}.*--modalities"):
        build(name, widths=many(count))


@pytest.mark.parametrize(
    "name", ["ef-lstm", "sal-cnn", "bc-lstm", "marn", "mfn", "graph-mfn", "mult"]
)
def test_the_order_of_the_voices_steps_matters(name):
    net, batch = build(name)
    before = net(batch).values[0]
    batch.inputs["voice"][:5] = batch.inputs["voice"][[3, 0, 2, 1, 4]]
    assert not torch.allclose(net(batch).values[0], before)


def changed(value):
    if isinstance(value, str):
        return "network"
    return 0.35 if isinstance(value, float) else 9 if value and value > 100 else (value or 2) + 1


@pytest.mark.parametrize("name", NEURAL)
def test_every_setting_changes_the_trained_model(name):
    corpus = toy_corpus(modalities=list(WIDTHS), clips=12)

    def weights(settings):
        predictor = mien.train(corpus, name, settings=settings).pipeline.predictor
        return torch.cat([parameter.flatten() for parameter in predictor.parameters()])

    base = quick(name, epochs=1)
    defaults, usual = settings_for(name, changes=base).model_dump(), weights(base)
    for key in ["hidden_size", "dropout", *defaults.keys() - NeuralSettings.model_fields.keys()]:
        value = 1 if key == "selection_epochs" else changed(defaults[key])
        assert not torch.equal(weights(base | {key: value}), usual), key
