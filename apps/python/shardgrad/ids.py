"""Users and items as Python has them: lists of ids on the way in, and their types on the way out."""

import glob
import os
import re
import uuid
from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .data import Data, simplified

KINDS: dict[str, Any] = {"str": bool, "int64": (int, np.integer), "float64": (float, np.floating), "uuid": uuid.UUID,
                         "bytes": bytes}
PARSERS: dict[str, Any] = {"uuid": uuid.UUID, "bytes": lambda token: token.encode("utf-8", "surrogateescape")}


def is_polars(data: Data) -> bool:
    return type(data).__module__.startswith("polars")


def is_path(value: object, may_be_folder: bool) -> bool:
    """Among ids, a text is a path only if it names data files."""
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    if re.search(r"\.(csv|tsv|txt|parquet|gz|zst)$", value, re.IGNORECASE):
        return os.path.exists(value) or bool(glob.glob(value))
    return may_be_folder and "/" in value and os.path.isdir(value)


def is_empty(data: Data) -> bool:
    """Whether it is a table in memory without rows."""
    columns = list(data.values()) if isinstance(data, Mapping) else [data]
    return not isinstance(data, (str, bytes)) and all(isinstance(each, Sized) and len(each) == 0 for each in columns)


def as_table(data: Data, column: str, may_be_folders: bool = False) -> Data:
    """Makes a table of a list, array, series or set of ids, or of one number, and leaves all other data alone."""
    if isinstance(data, (list, tuple)) and data and all(is_path(each, may_be_folders) for each in data):
        return data
    if isinstance(data, (int, np.integer, uuid.UUID)):
        return {column: [data]}
    if isinstance(data, (set, frozenset)):
        return {column: simplified(data)}
    is_table = hasattr(data, "columns") or hasattr(data, "schema") or getattr(getattr(data, "dtype", 0), "names", None)
    if is_table or isinstance(data, (str, bytes, Mapping)) or not isinstance(data, Iterable):
        return data
    return {column: data if hasattr(data, "dtype") else list(data)}


def as_pairs(data: Data, user: str, item: str) -> Data:
    """Makes a table of a dict from users to their items, and leaves all other data alone."""
    if hasattr(data, "iloc") and data.ndim == 1 and len(data) > 0 and isinstance(data.iloc[0], (list, set, np.ndarray)):
        data = data.to_dict()  # as after a groupby
    if not isinstance(data, Mapping) or item in data or "item" in data:
        return data
    pairs = [(key, each) for key, some in data.items()
             for each in (some if isinstance(some, Iterable) and not isinstance(some, (str, bytes)) else [some])]
    return {user: [key for key, _ in pairs], item: [each for _, each in pairs]}


def column_of(data: Data, name: str) -> Any:
    """That of a table in memory, by its name in any case; or None."""
    if isinstance(data, Mapping):
        names = list(data)
    elif isinstance(data, np.ndarray):
        names = list(data.dtype.names or ())
    else:
        names = list(getattr(data, "column_names", getattr(data, "columns", ())))
    return next((data[each] for each in names if str(each).lower() == name.lower()), None)


def id_type(data: Data, name: str) -> str:
    """NumPy's name for a type of numbers, one of `PARSERS`, or "str". It is empty where the data does not tell."""
    column = column_of(data, name)
    dtype = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    if number := re.match(r"u?int\d+|float(32|64)", dtype):
        return number[0]
    for value in column if isinstance(column, Iterable) else ():
        value = value.as_py() if hasattr(value, "as_py") else value
        if value is None or simplified(value) is None or (isinstance(value, float) and np.isnan(value)):
            continue
        return next((kind for kind, types in KINDS.items() if isinstance(value, types)), "str")
    return ""


def typed(tokens: list[str], kind: str) -> NDArray[Any]:
    """Texts stay texts unless all of them fit the type."""
    try:
        if kind in PARSERS:
            return np.array(list(map(PARSERS[kind], tokens)), object)
        if kind.startswith("float") and all(abs(float(token)) < 2**53 for token in tokens):
            return np.array(list(map(float, tokens)), kind)
        if "int" in kind:
            numbers = [int(token.removesuffix(".0")) for token in tokens]
            if any(token.lstrip("+-").startswith("0") and number != 0 for token, number in zip(tokens, numbers)):
                return np.array(tokens, object)
            limits = np.iinfo(kind)
            return np.array(numbers, kind if all(limits.min <= each <= limits.max for each in numbers) else object)
    except ValueError:
        pass
    return np.array(tokens, object)
