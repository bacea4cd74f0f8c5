"""A log in which users keep to one genre and mostly take the next item of it, and the programs that read such logs."""

import csv
import io
import random

from programs import ProgramTest, run, train

GENRES, PER_GENRE = 8, 25
SMALL = ["--dim", 16, "--negatives", 64, "--batch-size", 128, "--block-size", 24]
MODELS = {"mf": ["--model", "mf"], "sasrec": ["--model", "sasrec", "--time", "time", "--length", 6, "--layers", 1],
          "two_tower": ["--model", "two_tower", "--user-features", "club", "--item-features", "genre,tags",
                        "--multi", "tags=|"]}


def row_of(user, genre, number, time):
    return {"user": f"u{user}", "item": f"i{genre}-{number}", "time": time, "club": f"club{genre}",
            "genre": f"genre{genre}", "tags": f"t{genre}|odd{number % 2}"}


def make_log(users, seed=0):
    """Each user's rows but the last, shuffled; and the last ones."""
    draw = random.Random(seed)
    rows, last = [], []
    for user in users:
        numbers = [draw.randrange(PER_GENRE)]
        for _ in range(draw.randrange(4, 11)):
            numbers.append((numbers[-1] + draw.choice([1, 1, 1, 2])) % PER_GENRE)
        history = [row_of(user, user % GENRES, number, time) for time, number in enumerate(numbers)]
        rows += history[:-1]
        last.append(history[-1])
    draw.shuffle(rows)
    return rows, last


def write_rows(path, rows, columns=None, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns or list(rows[0]), extrasaction="ignore", **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def fit(*flags, **options):
    return train(*flags, program="train_retrieval", **options)


def recommend(*flags, **options):
    """The rows that it writes."""
    return list(csv.DictReader(io.StringIO(run("recommend", *flags, **options).stdout)))


def by_subject(rows, subject="user", value="item"):
    lists = {}
    for row in rows:
        lists.setdefault(row[subject], []).append(row[value])
    return lists


class LogTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.rows, self.later = make_log(range(400))
        self.log = write_rows(self.folder / "log.csv", self.rows)
        self.test = write_rows(self.folder / "test.csv", self.later)
        self.out = self.folder / "run"

    def flags(self, model="mf"):
        return ["--train", self.log, *SMALL, *MODELS[model]]
