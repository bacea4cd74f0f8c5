"""A click log in time, with a catalogue that turns over and an effect of the hour."""

import json

import numpy as np

from programs import run

DAY, START = 86400, 1704067200  # 2024-01-01, a Monday
WORLD = np.random.default_rng(0)
QUALITY, POPULARITY, TASTE = WORLD.normal(0, 0.8, 5000), WORLD.lognormal(0, 1, 5000), WORLD.normal(0, 0.5, 3000)


def day(number, rows, turnover=50):
    """Columns by name. `time` is in seconds since 1970."""
    draw = np.random.default_rng([number, rows])
    time = START + number * DAY + np.sort(draw.integers(DAY, size=rows))
    on_sale = np.arange(500) + number * turnover
    item = draw.choice(on_sale, rows, p=POPULARITY[on_sale] / POPULARITY[on_sale].sum())
    user, price = (3000 ** draw.random(rows)).astype(int) - 1, draw.normal(size=rows).round(3)
    logit = -1.3 + QUALITY[item] + TASTE[user] + 0.5 * price + 0.7 * np.sin(2 * np.pi * time / DAY)
    return {"label": (draw.random(rows) < 1 / (1 + np.exp(-logit))).astype(int), "time": time,
            "item": np.char.add("i", item.astype(str)), "user": np.char.add("u", user.astype(str)), "price": price}


def days(count, rows):
    each = [day(number, rows) for number in range(count)]
    return {name: np.concatenate([columns[name] for columns in each]) for name in each[0]}


def take(columns, rows):
    return {name: values[rows] for name, values in columns.items()}


def shuffled(columns):
    return take(columns, np.random.default_rng(1).permutation(len(columns["label"])))


def write(path, columns, without=()):
    kept = {name: values for name, values in columns.items() if name not in without}
    path.write_text("".join(",".join(f'"{cell}"' if "," in str(cell) else str(cell) for cell in row) + "\n"
                            for row in [kept, *zip(*kept.values())]))
    return path


def metrics_of(model, data):
    return json.loads(run("shardgrad", "compare", model, model, "--input", data, "--json").stdout)["new"]


def scores_of(model, data):
    return np.array(run("predict_ctr", "--model", model, "--input", data).stdout.split(), float)
