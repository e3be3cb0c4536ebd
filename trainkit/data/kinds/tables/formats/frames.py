"""This module reads DataFrames through narwhals, which serves pandas and Polars alike, and Parquet through pyarrow."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.tables.cells import TEXT, Cells
from trainkit.data.kinds.tables.formats.typed import as_text
from trainkit.data.kinds.tables.header import tidy
from trainkit.errors import InputError, one_line
from trainkit.support.extras import import_extra

NAME = "the DataFrame"
PARQUET_SUFFIXES = ".parquet", ".pq"
_ROWS_PER_PIECE = 65_536


def is_frame(data: Any) -> bool:
    """Say whether this is a DataFrame. Most data is told apart without the time that it takes to import narwhals."""
    if not hasattr(type(data), "columns"):
        return False
    from narwhals import dependencies

    return dependencies.is_into_dataframe(data) or dependencies.is_polars_lazyframe(data)


def _is_pandas_series(data: Any) -> bool:
    return hasattr(type(data), "iloc") and not is_frame(data) and getattr(data, "ndim", None) == 1


def with_row_as_dict(data: Any, columns: Collection[str]) -> Any:
    """Turn a pandas Series into a dict if it is a row, as `frame.iloc[0]` gives, with one of these columns."""
    is_row = _is_pandas_series(data) and any(isinstance(key, str) and tidy(key) in columns for key in data.index)
    return data.to_dict() if is_row else data


def index_of(data: Any) -> Any:
    """Return the index of a pandas DataFrame or Series, and None for anything else."""
    if not is_frame(data):
        return data.index if _is_pandas_series(data) else None
    import narwhals

    return narwhals.maybe_get_index(narwhals.from_native(data))


def frame_cells(native: Any, name: str | Path = NAME, first_row: int = 0) -> Cells:
    """Return a DataFrame's columns as text, without its index. Messages count its rows from `first_row`."""
    import narwhals

    try:
        frame = narwhals.from_native(native)
    except narwhals.exceptions.DuplicateError as error:
        raise InputError(f"{name} needs a name of its own for each column. {one_line(error)}") from None
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    if not len(frame) or not frame.columns:
        raise InputError(f"{name} is empty: it has no {'rows' if frame.columns else 'columns'}")
    series = list(frame.iter_columns())
    names = [tidy(str(column.name)) for column in series]
    typed = frozenset(name for name, column in zip(names, series, strict=True) if column.dtype.is_numeric())
    columns = [
        np.concatenate([_texts(column[row : row + _ROWS_PER_PIECE]) for row in range(0, len(frame), _ROWS_PER_PIECE)])
        for column in series
    ]
    return Cells(name, ",", names, columns, np.arange(len(frame)) + first_row, typed)


def _texts(column: Any) -> NDArray:
    import narwhals

    is_filled = ~column.is_null().to_numpy().astype(bool)
    filled, texts = column.drop_nulls(), np.zeros(len(column), TEXT)
    if column.dtype == narwhals.Float32:  # as a Python float, its 0.1 would be 0.10000000149011612
        texts[is_filled] = filled.to_numpy().astype(np.float32).astype(TEXT)
    else:
        texts[is_filled] = list(map(str if column.dtype.is_numeric() else as_text, filled.to_list()))
    return texts


def parquet_cells(path: Path) -> Cells:
    """Return the columns of a Parquet file as text."""
    pyarrow = import_extra("pyarrow", f"reading {path}")
    parquet = import_extra("pyarrow.parquet", f"reading {path}")
    try:
        with path.open("rb") as file:
            table = parquet.ParquetFile(file).read()
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"cannot read {path} as Parquet: {one_line(error)}") from None
    return frame_cells(table, path, first_row=1)
