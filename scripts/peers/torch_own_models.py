#!/usr/bin/env python3
"""Time the examples xdeepfm and light_gcn beside the same networks in eager PyTorch, on one thread.

PyTorch is timed on steps alone, from arrays in memory, with the fastest of a few ways to write each network.
"""
import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

BATCH, STEPS = 4096, 30
Step = Callable[[], None]


def ours(program: Path, *flags: object) -> float:
    """The first step makes the rows and maps the memory, so neither side counts it."""
    with tempfile.TemporaryDirectory() as out:
        words = [program, *flags, "--batch-size", BATCH, "--steps", 1 + STEPS, "--threads", 1, "--log-every", 1]
        subprocess.run([*map(str, words), "--out", out], check=True, capture_output=True)
        first, *_, last = map(json.loads, (Path(out) / "metrics.jsonl").read_text().splitlines())
    return (last["seconds"] - first["seconds"]) / STEPS


def seconds_of(step: Step) -> float:
    step()
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    return (time.perf_counter() - start) / STEPS


def stepping(loss: Callable[[], Tensor], *optimizers: torch.optim.Optimizer) -> Step:
    def step() -> None:
        loss().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return step


def xdeepfm(ids: Tensor, by_einsum: bool, piece: int) -> Step:
    fields = ids.shape[1]
    table = nn.Embedding(int(ids.max()) + 1, 17, sparse=True)
    nn.init.normal_(table.weight, std=0.01)
    filters = nn.ParameterList(torch.randn(32, before, fields) / 30 for before in (fields, 32))
    tower = nn.Sequential(nn.Linear(16 * fields, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU())
    head = nn.Linear(128, 1)

    def logits_of(rows: Tensor) -> Tensor:
        maps = first = rows[..., :16]
        parts = [tower(first.flatten(1))]
        for weights in filters:
            if by_einsum:
                maps = torch.einsum("bhd,bmd,ohm->bod", maps, first, weights)
            else:
                maps = F.conv1d((maps[:, :, None] * first[:, None]).flatten(1, 2), weights.reshape(32, -1, 1))
            parts.append(maps.sum(2))
        return rows[..., 16].sum(1) + head(torch.cat(parts, 1))[:, 0]

    def loss() -> Tensor:
        logits = torch.cat([logits_of(rows) for rows in table(ids[torch.randint(len(ids), (BATCH,))]).split(piece)])
        return F.binary_cross_entropy_with_logits(logits, torch.rand(BATCH).round())

    return stepping(loss, torch.optim.Adagrad(table.parameters(), 0.03),
                    torch.optim.Adam([*filters, *tower.parameters(), *head.parameters()]))


class Symmetric(torch.autograd.Function):
    """Spares the transposition that the backward pass of a sparse product makes."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, rows: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix @ rows

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix @ upstream[0]


def light_gcn(users: Tensor, items: Tensor, by_symmetry: bool) -> Step:
    ends = torch.stack([torch.cat([users, items]), torch.cat([items, users])])
    degrees = ends[0].bincount().float()
    graph = torch.sparse_coo_tensor(ends, degrees[ends].prod(0).rsqrt()).coalesce().to_sparse_csr()
    table = nn.Parameter(torch.randn(len(degrees), 64) / 50)

    def loss() -> Tensor:
        total: Tensor = table
        layer = total
        for _ in range(3):
            layer = Symmetric.apply(graph, layer) if by_symmetry else graph @ layer
            total = total + layer
        rows, drawn = torch.randint(len(users), (BATCH,)), torch.randint(len(users), (1024,))
        queries, targets, negatives = (F.normalize(total[each]) for each in (users[rows], items[rows], items[drawn]))
        logits = 10 * torch.cat([(queries * targets).sum(1, keepdim=True), queries @ negatives.T], 1)
        return F.cross_entropy(logits, torch.zeros(BATCH, dtype=torch.long))

    return stepping(loss, torch.optim.Adagrad([table], 0.3))


def compare(name: str, run_ours: Callable[[], float], steps: list[Step]) -> None:
    rounds = [[run_ours(), *map(seconds_of, steps)] for _ in range(3)]
    mine, *theirs = (1000 * statistics.median(each) for each in zip(*rounds))
    forms = ", ".join(f"{each:.0f}" for each in sorted(theirs))
    print(f"| {name} | {mine:.0f} | {forms} | {min(theirs) / mine:.2f}× |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path, help="such as build/apps/examples")
    parser.add_argument("log", type=Path, help="with the columns user and item")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| ms a step of 4,096 | ours | PyTorch, eager, in each form | ratio |\n|---|---|---|---|")
    ids = np.random.default_rng(0).zipf(1.3, (BATCH * STEPS, 26)) % 10_000 + 10_000 * np.arange(26)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame = pd.DataFrame(ids).map("id{}".format).add_prefix("c").assign(label=np.arange(len(ids)) % 2)
        frame.to_csv(file.name, index=False)
        compare("xDeepFM", lambda: ours(options.examples / "xdeepfm", "--train", file.name, "--dim", 16),
                [xdeepfm(torch.tensor(ids), way, piece) for way, piece in [(True, BATCH), (True, 256), (False, 256)]])
    log = pd.read_csv(options.log).drop_duplicates(["user", "item"])
    users, items = (torch.tensor(pd.factorize(log[name])[0]) for name in ("user", "item"))
    compare("LightGCN", lambda: ours(options.examples / "light_gcn", "--train", options.log),
            [light_gcn(users, items + users.max() + 1, way) for way in (True, False)])


if __name__ == "__main__":
    main()
