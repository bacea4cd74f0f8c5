#!/usr/bin/env python3
"""Prints the test AUCs of CatBoost and of logistic regression on the sets of scripts/benchmarks/real-data.

It needs catboost, scikit-learn and pandas. A tenth of the training rows stops CatBoost, which otherwise has its
defaults, and chooses the regression's penalty. CatBoost is timed on one thread, with the data in memory.
"""
import argparse
import time
from pathlib import Path

import pandas as pd
from catboost import CatBoostClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

Table = tuple[pd.DataFrame, pd.Series]
PLAIN, PACKED = ("train.csv", "test.csv"), ("train.csv.gz", "test.csv.gz")
FILES = {"adult": ("adult.data", "adult.test"), "bank": PLAIN, "census": PACKED, "movielens": PLAIN, "access": PACKED,
         "flights": PACKED, "hotel": PACKED}


def read(name: str, path: Path) -> Table:
    if name == "bank":
        rows = pd.read_csv(path, sep=";")
        return rows.drop(columns=["y", "duration"]), rows["y"] == "yes"
    if name == "movielens":
        rows = pd.read_csv(path)
        return rows[["userId", "movieId"]].astype(str), rows["rating"] >= 4
    if name == "access":
        rows = pd.read_csv(path, dtype=str)
        return rows.drop(columns="ACTION"), rows["ACTION"] == "1"
    if name == "flights":
        rows = pd.read_csv(path)
        return rows.drop(columns="target"), rows["target"] == 1
    if name == "hotel":
        rows = pd.read_csv(path, keep_default_na=False, dtype={"children": str})
        rows["arrival"] = (pd.to_datetime(rows["arrival"]) - pd.Timestamp(0)).dt.days
        return rows.drop(columns="is_canceled"), rows["is_canceled"] == 1
    rows = pd.read_csv(path, header=None, skipinitialspace=True, comment="|", keep_default_na=False).rename(columns=str)
    labels = rows.pop(rows.columns[-1]).str.rstrip(".").isin([">50K", "50000+"])
    return rows.drop(columns=["24"] if name == "census" else []), labels


def compare(train: Table, test: Table) -> str:
    rows, held, labels, held_labels = train_test_split(*train, test_size=0.1, random_state=0)
    numbers = list(rows.select_dtypes("number"))
    ids = [column for column in rows if column not in numbers]
    trees = CatBoostClassifier(cat_features=ids, verbose=False, allow_writing_files=False, thread_count=1)
    start = time.process_time()
    trees.fit(rows, labels, eval_set=(held, held_labels))
    seconds = time.process_time() - start
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ids), (StandardScaler(), numbers),
                                      (KBinsDiscretizer(32), numbers)).fit(rows)
    linear = min((LogisticRegression(C=c, max_iter=1000).fit(encoder.transform(rows), labels)
                  for c in (0.01, 0.03, 0.1, 0.3, 1, 3)),
                 key=lambda model: log_loss(held_labels, model.predict_proba(encoder.transform(held))))
    scores = [linear.predict_proba(encoder.transform(test[0])), trees.predict_proba(test[0])]
    cells = [f"{roc_auc_score(test[1], each[:, 1]):.4f} ({log_loss(test[1], each):.4f})" for each in scores]
    return " | ".join([*cells, f"{seconds:.1f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print("| data | logistic regression: AUC (log loss) | CatBoost | its CPU seconds |\n|---|---|---|---|")
    for name, files in FILES.items():
        train, test = (read(name, folder / name / file) for file in files)
        print(f"| {name} | {compare(train, test)} |", flush=True)


if __name__ == "__main__":
    main()
