"""Trains on a data frame, scores new rows, and shows what the model rests on. Run it alone or under mpirun."""

import numpy as np
import pandas as pd

import shardgrad


def clicks(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"item": random.choice(["shoes", "hat", "scarf"], rows),
                          "price": random.lognormal(3, 1, rows), "weekday": random.integers(0, 7, rows)})
    appeal = 2 * (frame["item"] == "shoes") - np.log(frame["price"]) + 2
    return frame.assign(clicked=random.logistic(size=rows) < appeal)


run = shardgrad.train(clicks(20000, seed=1), label="clicked")
if shardgrad.rank() == 0:
    later = clicks(5000, seed=2)
    print("the first scores:", run.model.predict(later)[:3])
    print(f"AUC {run.model.evaluate(later)['auc']:.3f}")
    print(run.model.importance(later))
