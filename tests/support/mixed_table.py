"""One table with a column of each kind, as Python values and as a CSV file that is written without any library."""

import csv
import datetime
import decimal
import importlib.util
import math
import random


def has(*modules):
    return all(importlib.util.find_spec(name) for name in modules)


def make_table(rows=3000, seed=0):
    source = random.Random(seed)

    def column(draw, gaps=0.0):
        return [None if source.random() < gaps else draw() for _ in range(rows)]

    start = datetime.datetime(2024, 2, 28)
    table = {
        # Neighbours that a float could not tell apart.
        "user": column(lambda: 2**62 + source.randrange(40)),
        "item": column(lambda: source.choice(["shoes", "hat", " café ", "a,b", 'say "x"', "two\r\nlines", "x" * 300]),
                       0.05),
        "price": column(lambda: source.lognormvariate(2, 1), 0.1),
        "count": column(lambda: source.randrange(-2, 30), 0.1),
        "member": column(lambda: source.random() < 0.3, 0.05),
        "amount": column(lambda: decimal.Decimal(source.randrange(-500, 9000)).scaleb(-2), 0.05),
        "day": column(lambda: start.date() + datetime.timedelta(source.randrange(5)), 0.05),
        "seen": column(lambda: start + datetime.timedelta(hours=6 * source.randrange(6),
                                                          milliseconds=source.choice([0, 250])), 0.05),
        "tags": column(lambda: [source.choice("pqrs") + "x" for _ in range(source.randrange(4))], 0.05),
        "vector": column(lambda: [source.gauss(0, 1) for _ in range(3)]),
    }
    logits = [user % 2 * 2 - 1 + (item == "hat") + vector[0]
              for user, item, vector in zip(table["user"], table["item"], table["vector"])]
    return table | {"clicked": [int(source.random() < 1 / (1 + math.exp(-logit))) for logit in logits]}


# What text cannot say of itself.
CSV_SETTINGS = {"multi": "tags=,", "vector": "vector"}


def write_csv(table, path):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(table), *zip(*table.values())])
    return path


def pandas_frame(table):
    import pandas
    return pandas.DataFrame(table).astype({"item": "category", "count": "Int64", "member": "boolean"})
