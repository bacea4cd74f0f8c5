"""Writes pytorch_ops.txt: for each case a line with its result, and one with each input's gradient. Needs PyTorch.

tests/optim/pytorch_ops_test.cpp has the same cases, and makes the same inputs.
"""

from pathlib import Path

import torch
from torch.nn import functional as F

SIZES = [3, 0, 1, 5]
LABELS = torch.tensor([0, 2, 1, 0, 1, 0, 0, 3, 1], dtype=torch.float64)


def wave(shape, seed):
    return torch.sin(torch.arange(torch.Size(shape).numel(), dtype=torch.float64) ** 2 * 0.37 + seed).reshape(shape)


def gru(x, input_weights, input_bias, state_weights, state_bias):
    weights = {"weight_ih_l0": input_weights.T, "bias_ih_l0": input_bias, "weight_hh_l0": state_weights.T,
               "bias_hh_l0": state_bias}
    layer = torch.nn.GRU(3, 2).double()
    return torch.cat([torch.func.functional_call(layer, weights, part)[0] for part in x.split(SIZES) if len(part)])


def listwise(x):
    return sum(F.cross_entropy(scores, labels / labels.sum())
               for scores, labels in zip(x.split(SIZES), LABELS.split(SIZES)) if labels.sum() > 0)


def pairwise(x):
    return sum(F.softplus(scores - scores[:, None])[labels[:, None] > labels].mean()
               for scores, labels in zip(x.split(SIZES), LABELS.split(SIZES)) if len(labels.unique()) > 1)


def sparse(x):
    places, values = [[0, 2, 2, 0, 2], [1, 0, 3, 1, 1]], [0.5, -1, 2, 0.25, 3]
    return torch.sparse.mm(torch.sparse_coo_tensor(places, values, (3, 4), dtype=torch.float64), x)


CASES = {
    "einsum_three": ([(2, 3, 17), (2, 2, 17), (2, 3, 2)], lambda *x: torch.einsum("bhd,bmd,ohm->bod", *x)),
    "einsum_batched": ([(2, 3, 19), (2, 2, 19)], lambda *x: torch.einsum("bqd,bkd->kbq", *x)),
    "einsum_summed": ([(3, 2), (4, 5)], lambda *x: torch.einsum("ab,cd->da", *x)),
    "sparse_matmul": ([(4, 19)], sparse),
    "gather": ([(2, 4, 3)], lambda x: x[:, torch.tensor([[3, 0], [3, 1]])]),
    "batched_matmul": ([(2, 1, 2, 17), (3, 17, 2)], torch.matmul),
    "cast": ([(5,)], lambda x: x.float().double() + (3 * x).long()),
    "pow": ([(2, 19), (19,)], lambda a, b: (a + 1.5) ** b),
    "pow_whole": ([(19,)], lambda x: x ** 3),
    "maximum": ([(2, 19), (19,)], torch.maximum),
    "minimum": ([(2, 19), (2, 1)], torch.minimum),
    "cumsum": ([(2, 4, 3)], lambda x: x.cumsum(1)),
    "top_k": ([(2, 19)], lambda x: x.topk(3).values),
    "segment_softmax": ([(9, 2)], lambda x: torch.cat([part.softmax(0) for part in x.split(SIZES)])),
    "conv1d": ([(2, 7, 3), (3, 3, 2), (2,)], lambda x, weights, bias: F.conv1d(
        F.pad(x.mT, (4, 1)), weights.permute(2, 1, 0), bias, stride=2, dilation=2).mT),
    "rms_norm": ([(2, 19), (19,)], lambda x, scale: F.rms_norm(x, (19,), scale, 1e-6)),
    "listwise_loss": ([(9,)], listwise),
    "pairwise_loss": ([(9,)], pairwise),
    "gru": ([(9, 3), (3, 6), (6,), (2, 6), (6,)], gru),
}

with (Path(__file__).parent / "pytorch_ops.txt").open("w") as file:
    for name, (shapes, op) in CASES.items():
        inputs = [wave(shape, seed).requires_grad_() for seed, shape in enumerate(shapes, 1)]
        result = op(*inputs)
        result.backward(wave(result.shape, 0.5))
        for tensor in (result, *(each.grad for each in inputs)):
            values = (f"{value:.7g}" for value in tensor.flatten().tolist())
            print(name, tensor.dim(), *tensor.shape, *values, file=file)
