#!/usr/bin/env python3
"""Writes pytorch.json: the six built-in models, written in PyTorch and trained from train_ctr's start.

    python make_expected.py build/apps/train_ctr

It needs torch and h5py. train_ctr gives only the initial weights, through a run at rate 0.
"""

import ctypes
import itertools
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import Tensor

import cases

XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
XXH3.argtypes, XXH3.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int64], ctypes.c_int64

Weights = dict[str, Tensor]
Keys = dict[str, list[int]]


def hashed(data: bytes, seed: int = 0) -> int:
    return XXH3(data, len(data), seed)


def initial_weights(program: str, model: str) -> tuple[Weights, Keys]:
    """A table's rows come in the order of their keys."""
    weights, keys = {}, {}

    def take(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Group) and "values" in item:
            values = item["values"][()]
            if "keys" in item:
                keys[name] = sorted(item["keys"][()].tolist())
                values = values[np.argsort(item["keys"][()])]
            weights[name] = torch.tensor(values, dtype=torch.float64, requires_grad=True)

    with tempfile.TemporaryDirectory() as folder:
        words = [program, *cases.flags(model, Path(folder)), "--lr", 0, "--out", f"{folder}/run"]
        subprocess.run(list(map(str, words)), check=True, capture_output=True)
        with h5py.File(f"{folder}/run/model/manifest.h5") as manifest:
            manifest["variables"].visititems(take)
    return weights, keys


def logits(model: str, w: Weights, keys: Keys, batch: list[dict[str, str]]) -> Tensor:
    def lookup(table: str, ids: list[list[int]]) -> Tensor:
        return w[table][torch.tensor([[keys[table].index(key) for key in row] for row in ids])]

    def dense(name: str, x: Tensor) -> Tensor:
        return x @ w[f"{name}/weights"] + w[f"{name}/bias"]

    def mlp(name: str, x: Tensor) -> Tensor:
        x = dense(f"{name}/0", x)
        for layer in range(1, sum(n.startswith(name) for n in w) // 2):
            x = dense(f"{name}/{layer}", x.relu())
        return x

    amounts = torch.tensor([[float(row[c]) for c in cases.AMOUNTS] for row in batch], dtype=torch.float64)
    amounts = amounts.sign() * amounts.abs().log1p()
    ids = [[hashed(row[field].encode(), hashed(field.encode())) for field in cases.FIELDS] for row in batch]
    rows = lookup("embedding/table", ids)
    vectors = rows[:, :, :cases.DIM]
    inputs = torch.cat([vectors.flatten(1), amounts], 1)
    if model == "dcn_v2":
        crossed = inputs
        for layer in range(2):
            crossed = inputs * dense(f"cross/{layer}", crossed) + crossed
        return dense("head", torch.cat([crossed, mlp("tower", inputs).relu()], 1))
    if model == "dlrm":
        bottom = mlp("bottom", amounts).relu()
        vectors = torch.cat([bottom[:, None], vectors], 1)
        left, right = torch.tril_indices(vectors.shape[1], vectors.shape[1], -1)
        return mlp("top", torch.cat([bottom, (vectors @ vectors.mT)[:, left, right]], 1))
    logit = rows[:, :, -1:].sum(1) + dense("linear", amounts)
    if model in ("fm", "deepfm"):
        logit = logit + 0.5 * (vectors.sum(1).square() - vectors.square().sum(1)).sum(1, keepdim=True)
    if model == "wide_deep":
        pairs = [[hashed(struct.pack("<q", b), a) for a, b in itertools.combinations(row, 2)] for row in ids]
        logit = logit + lookup("crosses/table", pairs).sum(1)
    return logit + mlp("tower", inputs) if model in ("deepfm", "wide_deep") else logit


def train(program: str, model: str) -> dict[str, object]:
    weights, keys = initial_weights(program, model)
    optimizer = torch.optim.Adagrad(weights.values(), cases.RATE, initial_accumulator_value=cases.ACCUMULATOR)
    losses = []
    for step in range(cases.STEPS):
        batch = cases.rows()[step * cases.BATCH:(step + 1) * cases.BATCH]
        labels = torch.tensor([[float(row["label"])] for row in batch], dtype=torch.float64)
        loss = torch.nn.BCEWithLogitsLoss()(logits(model, weights, keys, batch), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(round(loss.item(), 8))
    return {"losses": losses,
            **{name: cases.sample(w.detach().numpy()).round(8).tolist() for name, w in weights.items()}}


if __name__ == "__main__":
    lines = [f' "{model}": {json.dumps(train(sys.argv[1], model))}' for model in cases.MODELS]
    cases.EXPECTED.write_text(f'{{\n "torch": "{torch.__version__}",\n' + ",\n".join(lines) + "\n}\n")
