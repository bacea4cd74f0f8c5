#!/usr/bin/env python3
"""Times train_ctr's din and bst beside the same models in PyTorch, in turns, on two cores.

PyTorch is timed on its steps alone, with the ids in memory. train_ctr is timed from the first byte of its text.
"""
import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from torch_ctr import mlp

ITEMS, BATCH, STEPS, WARM_UP_STEPS = 100_000, 4096, 100, 5


class Din(nn.Module):
    def __init__(self, dim: int):
        super().__init__()
        self.attention, self.tower = mlp([3 * dim, 32, 1]), mlp([3 * dim, 256, 128, 64, 1])

    def forward(self, rows: Tensor) -> Tensor:
        query, entries = rows.split([1, rows.shape[1] - 1], 1)
        weights = self.attention(torch.cat([query * entries, (query - entries).abs(), entries], 2))
        cosines = (F.normalize(query, dim=2, eps=0.01) * F.normalize(entries, dim=2, eps=0.01)).sum(2, keepdim=True)
        interest = ((weights + cosines) * entries).sum(1)
        return self.tower(torch.cat([query[:, 0], interest, query[:, 0] * interest], 1))


class Bst(nn.Module):
    def __init__(self, dim: int, length: int):
        super().__init__()
        self.positions = nn.Parameter(0.1 * torch.rand(1 + length, dim))
        self.block = nn.TransformerEncoderLayer(dim, 2, 2 * dim, dropout=0, batch_first=True, norm_first=True)
        self.tower = mlp([3 * dim, 256, 128, 64, 1])

    def forward(self, rows: Tensor) -> Tensor:
        mixed = self.block(rows + self.positions)
        return self.tower(torch.cat([mixed[:, 0], mixed.mean(1), rows[:, 0] * mixed[:, 0]], 1))


def torch_rate(model: nn.Module, ids: Tensor, labels: Tensor, flags: argparse.Namespace) -> float:
    table = 0.1 * torch.rand(ITEMS, flags.dim)
    accumulator = torch.full_like(table, 0.1)
    optimizer = torch.optim.Adam(model.parameters(), 6e-4, fused=True)
    forward = torch.compile(model) if flags.compile else model
    start = 0.0
    for step, (batch, truth) in enumerate(zip(ids.split(BATCH), labels.split(BATCH))):
        if step == WARM_UP_STEPS:
            start = time.perf_counter()
        unique, inverse = torch.unique(batch.flatten(), return_inverse=True)
        weights = table.index_select(0, unique).requires_grad_()
        logits = forward(weights.index_select(0, inverse).view(*batch.shape, -1))
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits[:, 0], truth).backward()
        optimizer.step()
        gradient = weights.grad
        assert gradient is not None
        squares = accumulator.index_select(0, unique).addcmul_(gradient, gradient)
        accumulator.index_copy_(0, unique, squares)
        table.index_copy_(0, unique, weights.detach().addcdiv_(gradient, squares.sqrt_(), value=-0.03))
    return (STEPS - WARM_UP_STEPS) * BATCH / (time.perf_counter() - start)


def own_rate(name: str, data: Path, flags: argparse.Namespace) -> float:
    words = ["mpirun", "-n", 2, flags.program, "--train", data, "--model", name, "--multi", "history=|", "--share",
             "history=item", "--dim", flags.dim, "--batch-size", BATCH, "--steps", STEPS, "--json", "--no-save"]
    done = subprocess.run(list(map(str, words)), check=True, capture_output=True)
    return json.loads(done.stdout)["examples_per_second"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the train_ctr executable")
    parser.add_argument("--dim", type=int, default=16)
    parser.add_argument("--length", type=int, default=10, help="of each history")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="torch.compile on the dense part")
    flags = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(2)
    torch.set_flush_denormal(True)
    ids = (ITEMS * torch.rand(STEPS * BATCH, 1 + flags.length) ** 4).long()
    labels = (ids[:, :1] % 20 == ids[:, 1:] % 20).any(1).float()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "log.csv"
        data.write_text("label,item,history\n" + "".join(
            f"{label:.0f},{item},{'|'.join(map(str, history))}\n"
            for label, (item, *history) in zip(labels.tolist(), ids.tolist())))
        print("| examples/s | 2 ranks | PyTorch, eager | ratio |\n|---|---|---|---|")
        for name, model in {"din": Din(flags.dim), "bst": Bst(flags.dim, flags.length)}.items():
            rounds = [(own_rate(name, data, flags), torch_rate(model, ids, labels, flags)) for _ in range(flags.rounds)]
            ours, theirs = (statistics.median(pair[side] for pair in rounds) for side in (0, 1))
            print(f"| `{name}` | {round(ours, -3):,.0f} | {round(theirs, -3):,.0f} | {ours / theirs:.2f}× |")


if __name__ == "__main__":
    main()
