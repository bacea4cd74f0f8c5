#!/usr/bin/env python3
"""Writes pytorch.json: the built-in models, written in PyTorch and trained from train_ctr's start.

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
from torch.nn import functional as F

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
        return x @ w[f"{name}/weights"] + w.get(f"{name}/bias", 0)

    def mlp(name: str, x: Tensor) -> Tensor:
        x = dense(f"{name}/0", x)
        for layer in range(1, sum(n.startswith(f"{name}/") for n in w) // 2):
            x = dense(f"{name}/{layer}", x.relu())
        return x

    def vector(field: str, token: str) -> Tensor:
        key = hashed(token.encode(), hashed(field.encode()))
        return lookup("embedding/table", [[key]])[0, 0] if token else torch.zeros(cases.DIM, dtype=torch.float64)

    def reading(row: dict[str, str]) -> Tensor:
        """One row at a time, so without padding or masks."""
        query = torch.cat([vector("item", row["item"]), vector("site", row["site"])])
        pairs = list(zip(row["seen"].split("|"), row["visited"].split("|")))[-cases.LONGEST:] if row["seen"] else []
        entries = [torch.cat([vector("item", item), vector("site", site)]) for item, site in pairs]
        if model == "din":
            interest = torch.zeros_like(query)
            for entry in entries:
                weight = mlp("history/seen/attention", torch.cat([query * entry, (query - entry).abs(), entry]))
                interest = interest + (weight + F.cosine_similarity(query, entry, 0)) * entry
            return torch.cat([query, interest, query * interest])
        x = torch.stack([query, *reversed(entries)]) + w["history/seen/positions"][:1 + len(entries)]
        block = "history/seen/block"
        normal = F.layer_norm(x, x.shape[1:], w[f"{block}/attention_norm/scale"], w[f"{block}/attention_norm/shift"])
        heads = [dense(f"{block}/attention/{part}", normal).unflatten(1, (cases.HEADS, -1)).transpose(0, 1)
                 for part in ("query", "key", "value")]
        x = x + dense(f"{block}/attention/output", F.scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1))
        normal = F.layer_norm(x, x.shape[1:], w[f"{block}/feed_forward_norm/scale"],
                              w[f"{block}/feed_forward_norm/shift"])
        x = x + mlp(f"{block}/feed_forward", normal)
        return torch.cat([x[0], x.mean(0), query * x[0]])

    def mixed(gate: str, x: Tensor, results: list[Tensor]) -> Tensor:
        return torch.einsum("be,bew->bw", dense(gate, x).softmax(1), torch.stack(results, 1))

    def experts(name: str, count: int, x: Tensor) -> list[Tensor]:
        return [mlp(f"{name}/{i}", x).relu() for i in range(count)]

    def tasks(x: Tensor) -> list[Tensor]:
        by_task = [x] * 3
        if model == "mmoe":
            by_task = [mixed(f"tasks/{t}/gate", x, experts("experts", cases.EXPERTS, x)) for t in range(3)]
        for level in ("levels/0", "levels/1") if model == "ple" else ():
            shared = experts(f"{level}/shared", 2, x)
            own = [experts(f"{level}/own/{t}", 1, by_task[t]) for t in range(3)]
            by_task = [mixed(f"{level}/gates/{t}", by_task[t], shared + own[t]) for t in range(3)]
            if level == "levels/0":
                x = mixed(f"{level}/gates/shared", x, sum(own, shared))
        click, bought, stay = (mlp(f"tasks/{t}/tower", by_task[t]) for t in range(3))
        return [click, (click.sigmoid() * bought.sigmoid()).logit() if model == "esmm" else bought, stay]

    amounts = torch.tensor([[float(row[c]) for c in cases.AMOUNTS] for row in batch], dtype=torch.float64)
    amounts = amounts.sign() * amounts.abs().log1p()
    ids = [[hashed(row[field].encode(), hashed(field.encode())) for field in cases.FIELDS] for row in batch]
    rows = lookup("embedding/table", ids)
    vectors = rows[:, :, :cases.DIM]
    inputs = torch.cat([vectors.flatten(1), amounts], 1)
    if model in cases.SEQUENCE_MODELS:
        return mlp("tower", torch.cat([vectors[:, 2], amounts, torch.stack([reading(row) for row in batch])], 1))
    if model in cases.TASK_MODELS:
        return torch.cat(tasks(inputs), 1)
    if model == "tabular":
        cells = torch.tensor([[[key % 2**18, (key >> 32) % 2**18] for key in row] for row in ids])
        counts = ((w["counts/sketch"].detach()[cells].amin(2) - 1 + 2).log() - 3) / 5
        scaled = torch.cat([amounts, counts, vectors.flatten(1)], 1) * (1 + w["scales"] + 49 * w["scales"].detach())
        return rows[:, :, -1:].sum(1) + dense("linear", scaled[:, :2]) + dense("head", mlp("tower", scaled).relu())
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


def mean_loss(outputs: Tensor, batch: list[dict[str, str]]) -> Tensor:
    total = torch.zeros((), dtype=torch.float64)
    for row, values in zip(batch, outputs):
        for column, value in zip(["label", "bought", "stay"], values):
            if row[column] in ("", "NA"):
                continue
            target = torch.tensor(float(row[column]), dtype=torch.float64)
            loss = (F.mse_loss if column == "stay" else F.binary_cross_entropy_with_logits)(value, target)
            total = total + loss * (cases.BOUGHT_WEIGHT if column == "bought" else 1)
    return total / len(batch)


def train(program: str, model: str) -> dict[str, object]:
    weights, keys = initial_weights(program, model)
    optimizer = torch.optim.Adagrad(weights.values(), cases.RATE, initial_accumulator_value=cases.ACCUMULATOR)
    losses = []
    for step in range(cases.STEPS):
        batch = cases.rows(model)[step * cases.BATCH:(step + 1) * cases.BATCH]
        loss = mean_loss(logits(model, weights, keys, batch), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(round(loss.item(), 8))
    return {"losses": losses,
            **{name: cases.sample(w.detach().numpy()).round(8).tolist() for name, w in weights.items()}}


if __name__ == "__main__":
    lines = [f' "{model}": {json.dumps(train(sys.argv[1], model))}' for model in cases.MODELS]
    cases.EXPECTED.write_text(f'{{\n "torch": "{torch.__version__}",\n' + ",\n".join(lines) + "\n}\n")
