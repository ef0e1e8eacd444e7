"""Layers in float64 numpy, for writing a model out as its paper does."""

import numpy as np
from scipy.special import expit as sigmoid

LENGTHS = [5, 1, 8]


def array(tensor):
    return tensor.detach().double().numpy()


def clips(rows):
    return np.split(array(rows), np.cumsum(LENGTHS)[:-1])


def lstm(module, x, layer=0, direction=0):
    """The fusion paper's eq. 1, with c(t) in the output gate. A plain LSTM has zero peepholes."""
    *weights, peephole = module.weights(layer, direction)
    w_x, w_h, b_x, b_h = map(array, weights)
    h = c = np.zeros(w_h.shape[1])
    w_ci, w_cf, w_co = np.zeros((3, len(h))) if peephole is None else array(peephole)
    states = []
    for x_t in x:
        a_i, a_f, a_c, a_o = np.split(w_x @ x_t + w_h @ h + b_x + b_h, 4)
        i, f = sigmoid(a_i + w_ci * c), sigmoid(a_f + w_cf * c)
        c = f * c + i * np.tanh(a_c)
        h = sigmoid(a_o + w_co * c) * np.tanh(c)
        states.append(h)
    return np.array(states)


def affine(layer, x):
    return x @ array(layer.weight).T + array(layer.bias)
