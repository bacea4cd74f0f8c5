#!/usr/bin/env python3
"""Time ordinary ops in PyTorch on one thread, forward and backward, at the sizes of a block of sequences."""
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

X, MATRICES, WIDTH = (256, 50, 64), (256, 50, 50), (64,)
LABELS = torch.full((256,), 3)
CASES: dict[str, tuple[list[tuple[int, ...]], Callable[..., Tensor]]] = {
    "multiply": ([X, X], torch.mul),
    "multiply, broadcast on axis 1": ([X, (256, 1, 64)], torch.mul),
    "multiply, broadcast on axis 2": ([X, (256, 50, 1)], torch.mul),
    "sum over axis 1": ([X], lambda x: x.sum(1)),
    "sum over axis 2": ([X], lambda x: x.sum(2)),
    "max over axis 1": ([X], lambda x: x.amax(1)),
    "sigmoid": ([X], torch.sigmoid),
    "tanh": ([X], torch.tanh),
    "exp": ([X], torch.exp),
    "softmax": ([MATRICES], lambda x: x.softmax(-1)),
    "layer_norm": ([X, WIDTH, WIDTH], lambda x, scale, shift: F.layer_norm(x, WIDTH, scale, shift)),
    "dropout": ([X], lambda x: F.dropout(x, 0.2)),
    "transpose": ([X], lambda x: x.transpose(1, 2).contiguous()),
    "batched_matmul": ([X, (256, 64, 50)], torch.bmm),
    "concat": ([X, X], lambda a, b: torch.cat([a, b], 2)),
    "softmax_cross_entropy": ([(256, 2048)], lambda x: F.cross_entropy(x, LABELS, reduction="none")),
    "gelu": ([X], F.gelu),
    "silu": ([X], F.silu),
    "softplus": ([X], F.softplus),
    "prelu": ([X, WIDTH], lambda x, slope: F.prelu(x.flatten(0, 1), slope)),
    "clamp": ([X], lambda x: x.clamp(-1, 1)),
    "where": ([X, X], lambda a, b: torch.where(a > 0, a, b)),
    "log_softmax": ([MATRICES], lambda x: x.log_softmax(-1)),
    "logsumexp": ([MATRICES], lambda x: x.logsumexp(-1)),
    "l2_normalize": ([X], lambda x: F.normalize(x, dim=-1)),
}


def seconds(inputs: list[Tensor], op: Callable[..., Tensor]) -> float:
    watched = [x.detach().requires_grad_() for x in inputs]
    start = time.perf_counter()
    result = op(*watched)
    result.backward(torch.ones_like(result))
    return time.perf_counter() - start


def main() -> None:
    torch.set_num_threads(1)
    for name, (shapes, op) in CASES.items():
        inputs = [torch.randn(shape) for shape in shapes]
        print(f"{name:32}{min(seconds(inputs, op) for _ in range(15)) * 1e6:8.0f} µs")


if __name__ == "__main__":
    main()
