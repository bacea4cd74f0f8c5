"""Frames, dicts and paths as the library's data."""

import datetime
import decimal
import os
import uuid
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from ._core import Dataset
from .errors import ArgumentError, InputError
from .settings import to_bytes

Data: TypeAlias = Any
"""A pandas or polars frame, an Arrow table or stream, a dict of lists or arrays, a path, or a list of paths."""


def is_pandas_frame(data: Data) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "columns")


def simplified(value: Any) -> Any:
    """A value of a built-in type that means the same, or NotImplemented."""
    if isinstance(value, np.floating):
        return float(str(value))  # as its own shortest digits say
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    is_span = type(value).__name__ in ("Interval", "Period")
    if is_span or isinstance(value, (np.datetime64, datetime.date, datetime.time, uuid.UUID)):
        return str(value)
    if isinstance(value, (np.timedelta64, datetime.timedelta)):
        return float(value / np.timedelta64(1, "s")) if isinstance(value, np.timedelta64) else value.total_seconds()
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, np.ndarray) and value.ndim > 0:
        return list(value) if value.dtype.kind in "mM" else value.tolist()
    if isinstance(value, (np.integer, np.bool_, np.ndarray)):
        return value.item()
    if isinstance(value, (tuple, set, frozenset)):
        return list(value) if isinstance(value, tuple) else sorted(value, key=str)
    if hasattr(value, "to_list"):  # a cell of a list column in polars
        return value.to_list()
    return value.as_py() if hasattr(value, "as_py") else NotImplemented


def column_values(name: object, values: Any) -> Any:
    """An array of 64-bit integers or of floats, or else a list."""
    if isinstance(values, (str, bytes, Mapping, set)) or not isinstance(values, Iterable):
        raise ArgumentError(f"column {name!r} must be a list or an array, not {type(values).__name__}")
    dtype, axes = getattr(values, "dtype", None), getattr(values, "ndim", None)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "iuf" or axes != 1 or np.ma.isMA(values):
        return list(values)
    if dtype == np.float16:
        return np.asarray(values).astype(str).astype(np.float32)
    if dtype.kind == "f":
        return np.require(values, np.float32 if dtype.itemsize <= 4 else np.float64, ["C", "A", "E"])
    return np.require(values, np.int64 if dtype.kind == "i" else np.uint64, ["C", "A", "E"])


def from_columns(columns: Iterable[tuple[object, Any]]) -> Dataset:
    columns = list(columns)
    named = [(name, column_values(name, values)) for name, values in columns]
    is_category = [str(getattr(values, "dtype", "")).lower().startswith(("categor", "enum")) for _, values in columns]
    rows = len(named[0][1]) if named else 0
    for name, values in named:
        if len(values) != rows:
            raise InputError(f"column {name!r} has {len(values)} rows, but column {named[0][0]!r} has {rows}")
    return Dataset.from_columns([to_bytes(name) for name, _ in named], [values for _, values in named],
                                is_category, rows, simplified)


def flat_name(name: object) -> str:
    """A name of several levels is its first if the others are empty, as for the keys after a `groupby`."""
    return str(name[0] if isinstance(name, tuple) and all(level == "" for level in name[1:]) else name)


def suits_arrow(column: Any) -> bool:
    """Arrow would give the storage of a period, list a set in the order of its hashes, or drop a datetime's time."""
    from pandas.api.types import infer_dtype
    values = getattr(column.dtype, "categories", column)
    if values.dtype != object:
        return not str(values.dtype).startswith(("interval", "period"))
    return infer_dtype(values).startswith(("string", "bytes")) or not any(
        issubclass(kind, (set, frozenset, datetime.date, uuid.UUID)) or kind.__name__ in ("Interval", "Period")
        for kind in set(map(type, values)))


def from_pandas(frame: Any) -> Dataset:
    frame = frame.copy(deep=False)
    frame.index = range(len(frame))  # row labels are no feature
    frame.columns = list(map(flat_name, frame.columns))
    if not all(suits_arrow(column) for _, column in frame.items()):
        return from_columns(frame.items())
    try:
        stream = frame.__arrow_c_stream__()
    except (AttributeError, ImportError, OverflowError, TypeError, ValueError, NotImplementedError):
        # The stream needs pandas 2.2 and pyarrow, and one type in each column.
        return from_columns(frame.items())
    return Dataset.from_stream(stream)


def to_dataset(data: Data) -> Dataset:
    if data is None:
        return Dataset()
    paths = data if isinstance(data, (list, tuple)) else [data]
    if paths and all(isinstance(path, (str, bytes, os.PathLike)) for path in paths):
        return Dataset.from_files([os.fsencode(path) for path in paths])
    if is_pandas_frame(data):
        return from_pandas(data)
    if hasattr(data, "get_columns") and "Object" in map(str, data.dtypes):  # of which polars exports the addresses
        return from_columns((column.name, column) for column in data.get_columns())
    if hasattr(data, "__arrow_c_stream__"):
        return Dataset.from_stream(data.__arrow_c_stream__())
    if isinstance(data, Mapping):
        return from_columns(data.items())
    if isinstance(data, np.ndarray) and data.dtype.names:
        return from_columns((name, data[name]) for name in data.dtype.names)
    advice = "call its collect() first" if hasattr(data, "collect") else "columns need names"
    raise ArgumentError("data must be a frame, an Arrow table, a dict of columns, or paths, "
                        f"not {type(data).__name__}; {advice}")


def to_side_table(data: Data, key: str) -> Dataset:
    """A pandas frame may have its keys as the index."""
    is_indexed = is_pandas_frame(data) and key not in data.columns and data.index.name is not None
    return to_dataset(data.reset_index() if is_indexed else data)
