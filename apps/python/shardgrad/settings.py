"""The library's tables of settings, as keywords."""

import datetime
import difflib
import inspect
import itertools
import os
import re
import textwrap
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _core
from .errors import ArgumentError


# What other libraries call our settings.
ELSEWHERE = {"cat_features": "categorical", "categorical_feature": "categorical", "categorical_features": "categorical",
             "learning_rate": "lr", "max_iter": "epochs", "n_estimators": "epochs", "early_stopping_rounds": "patience",
             "hidden_layer_sizes": "hidden", "random_state": "seed", "n_jobs": "threads"}


def to_bytes(value: object) -> bytes:
    if isinstance(value, (bytes, os.PathLike)):
        return os.fsencode(value)
    return str(value).encode("utf-8", "surrogateescape")


@dataclass(frozen=True)
class Setting:
    flag: str
    help: str
    heading: str
    kind: str
    is_list: bool
    takes_words: bool
    choices: list[str]
    default: list[str]
    carried: list[int]
    """What a resume, a continued run and a warm start do with a saved value, as the library's `Carry`."""

    @property
    def keyword(self) -> str:
        return self.flag.replace("-", "_")

    @property
    def annotation(self) -> str:
        if self.choices and not self.is_list:
            return f"Literal{self.choices}" + (" | bool" if "yes" in self.choices else "")
        one = {"bytes": "int | str", "str": "str | float | PathLike[str]"}.get(self.kind, self.kind)
        if not self.is_list:
            return one
        return f"{one} | Iterable[{one}]" + (" | Mapping[str, Any]" if self.kind == "str" else "")

    def texts(self, value: Any) -> list[Any]:
        """The value as the command line would carry it, but for the tables of `join`."""
        if self.flag == "join" and isinstance(value, Mapping):
            from .data import to_side_table
            return [(to_bytes(key), to_side_table(rows, key)) for key, rows in value.items()]
        if getattr(value, "shape", None) == ():  # a NumPy scalar, whose text is its shortest
            value = bool(value) if value.dtype == bool else str(value)
        if isinstance(value, datetime.timedelta):
            value = f"{value.total_seconds()}s"
        if isinstance(value, bool) and "yes" in self.choices:
            return [b"yes" if value else b"no"]
        if isinstance(value, Mapping) and self.is_list:
            return [to_bytes(name) + b"=" + to_bytes(each) for name, some in value.items()
                    for each in (some if isinstance(some, (list, tuple)) else [some])]
        is_name = isinstance(value, tuple) and self.kind == "str" and not self.is_list  # of two levels
        if isinstance(value, Iterable) and not isinstance(value, (str, bytes)) and not is_name:
            if not self.is_list:
                raise ArgumentError(f"`{self.keyword}` takes one value, not a {type(value).__name__}")
            return [to_bytes(each) for each in value]
        text = to_bytes(value)
        return text.split(b",") if self.is_list and not self.takes_words else [text]

    def describe(self) -> str:
        text = self.help + (": " + ", ".join(self.choices) if self.choices else "")
        text += f" [{','.join(self.default)}]" if self.default and self.kind != "bool" else ""
        text = re.sub(r"--([a-z][a-z0-9-]*)", lambda flag: flag[1].replace("-", "_"), text)
        return textwrap.fill(f"{self.keyword}: {text}", 100, initial_indent="    ", subsequent_indent="        ")


class Settings:
    def __init__(self, rows: Iterable[Setting]) -> None:
        self.rows = {row.keyword: row for row in rows}

    def without(self, keywords: Collection[str]) -> "Settings":
        return Settings(row for row in self.rows.values() if row.keyword not in keywords)

    def check(self, keywords: Iterable[str]) -> None:
        for keyword in keywords:
            if keyword not in self.rows:
                nearest = difflib.get_close_matches(ELSEWHERE.get(keyword, keyword), self.rows, 1)
                hint = f"Did you mean {nearest[0]!r}?" if nearest else "help() lists them."
                raise ArgumentError(f"unknown setting {keyword!r}. {hint}")

    def values(self, keywords: Mapping[str, Any]) -> dict[str, list[Any]]:
        """By flag. None stands for a setting that is left alone."""
        self.check(keywords)
        return {self.rows[keyword].flag: self.rows[keyword].texts(value)
                for keyword, value in keywords.items() if value is not None}

    def signature(self, function: Any) -> inspect.Signature:
        """That of the function, with these in place of its **settings."""
        signature = inspect.signature(function)
        named = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added = [inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None) for keyword in self.rows]
        return signature.replace(parameters=named + added)

    def document(self, function: Any) -> None:
        """Shows these in the function's help and signature."""
        function.__signature__ = self.signature(function)
        function.__doc__ = inspect.cleandoc(function.__doc__ or "")
        for heading, rows in itertools.groupby(self.rows.values(), lambda row: row.heading):
            function.__doc__ += f"\n\n{heading}:\n" + "\n".join(row.describe() for row in rows)


def for_training(rows: list[dict[str, Any]]) -> Settings:
    return Settings(Setting(**row) for row in rows).without({"train", "eval"})


TRAINING = for_training(_core.train_settings({}, None))
_SCORING = Settings(Setting(**row) for row in _core.score_settings())
LOADING = Settings(_SCORING.rows[keyword] for keyword in ("model", "table_memory", "plugin"))
SCORING = _SCORING.without({*LOADING.rows, "copy"})
READING = SCORING.without({"group_by", "strict", "join"})
# An estimator gets the label and weights from fit, and is fitted many times.
ESTIMATING = TRAINING.without({"label", "positive", "label_threshold", "task", "weight", "extra_labels",
                               "extra_positive", "extra_regression", "task_weights", "out", "resume",
                               "accept_changes", "format", "separator", "header", "quoting", "pad_rows",
                               "label_weights", "pause_after"})
RETRIEVAL = for_training(_core.retrieval_settings({}, None))
RECOMMENDING = Settings(Setting(**row) for row in _core.recommend_settings())
EMBEDDING = RECOMMENDING.without({"top", "keep_seen", "drop_seen"})
