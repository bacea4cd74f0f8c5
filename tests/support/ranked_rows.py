"""Rows with several classes, and sessions to rank, with the truth behind them."""

import math
import random


def class_rows(count, seed=0):
    draw, names = random.Random(seed), ["cat", "Dog", "=eel", "fox 2", "fox 10"]
    rows = []
    for _ in range(count):
        kind, size = draw.randrange(10), draw.gauss(0, 1)
        best = (kind + (size > 0)) % 5
        rows.append({"kind": f"k{kind}", "size": round(size, 3),
                     "label": names[best if draw.random() < 0.9 else draw.randrange(5)]})
    return rows


def session_rows(sessions, seed=0, length=10):
    """In random order. A session's mood shifts all its labels, so only an order within it can be learned."""
    draw, worths = random.Random(seed), [random.Random(item).gauss(0, 1) for item in range(50)]
    rows = []
    for session in range(sessions):
        device, mood = draw.randrange(2), draw.gauss(0, 0.5)
        for item in draw.sample(range(50), length):
            price = draw.gauss(0, 1)
            truth = worths[item] + (price if device else -price)
            label = min(3, max(0, round(truth + mood + draw.gauss(0, 1) - 0.5)))
            rows.append({"query": f"q{seed}-{session}", "item": f"i{item}", "device": f"d{device}",
                         "price": round(price, 3), "label": label, "truth": truth})
    draw.shuffle(rows)
    return rows


def ndcg(rows, scores, top=10):
    def gain(labels):
        return sum(label / math.log2(place + 2) for place, label in enumerate(labels[:top]))

    groups = {}
    for row, score in zip(rows, scores, strict=True):
        groups.setdefault(row["query"], []).append((score, row["label"]))
    orders = [[label for _, label in sorted(group, reverse=True)] for group in groups.values()]
    values = [gain(order) / gain(sorted(order, reverse=True)) for order in orders if any(order)]
    return sum(values) / len(values)
