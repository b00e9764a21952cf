"""Tables that name their own fields: JSON Lines, JSON and Parquet."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.data.headers import Table, Wanted, check_rows, fold, locate, text_encoding
from alcie.errors import AlcieError

# Numbers stay as they were written, and NaN is an empty cell.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def _decode(path: Path, text: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise AlcieError(f"{path}, line {line + error.lineno - 1}: not valid JSON ({error.msg})") from None


def json_records(path: Path, encoding: str | None = None) -> Iterator[dict[str, Any]]:
    """The objects of a JSON list, or of JSON Lines."""
    with path.open(encoding=text_encoding(path, encoding)) as file:
        for line, text in enumerate(file, 1):
            if not (text := text.lstrip("\ufeff").strip()):
                continue
            whole = text.startswith("[")
            value = _decode(path, f"{text}\n{file.read()}" if whole else text, line)
            for record in value if whole else [value]:
                if not isinstance(record, dict):
                    raise AlcieError(f"{path}, line {line}: expected JSON objects, one a row")
                yield record


def _text(value: Any, path: Path, column: str) -> str:
    if isinstance(value, list) and len(value) <= 1:
        value = next(iter(value), None)
    if isinstance(value, list | dict):
        raise AlcieError(f"{path}: column {column!r} holds several values in a row; give each its own row")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None or value != value else str(value).strip()


def read_json_table(path: Path, wanted: Wanted, encoding: str | None) -> Table:
    """JSON Lines, or a JSON list of objects. A key that a row lacks is an empty cell."""
    folded = cache(fold)
    keep = {fold(choice) for choices in {**wanted.required, **wanted.optional}.values() for choice in choices}
    columns: dict[str, list[Any]] = {}
    count = 0
    for count, record in enumerate(json_records(path, encoding), 1):
        check_rows(path, count)
        for key, value in record.items():
            if key not in columns:  # the same key in another case is the same column, unless a row has both
                key = next((k for k in columns if folded(k) == folded(key) and k not in record), key)
            column = columns.setdefault(key, [])
            if folded(key) in keep:
                column.extend([None] * (count - 1 - len(column)) + [value])
    header = list(columns)
    headings = {name: header[at] for name, at in locate(path, header, wanted).items()}
    cells = {
        name: [_text(value, path, key) for value in columns[key]] + [""] * (count - len(columns[key]))
        for name, key in headings.items()
    }
    return Table(pd.DataFrame(cells, dtype="str"), headings, Counter())


def read_parquet(path: Path, wanted: Wanted) -> Table:
    """Parquet. A column of embedded images becomes locators, and its bytes are not read."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        check_rows(path, file.metadata.num_rows)
        schema = file.schema_arrow
        positions = locate(path, schema.names, wanted)
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        labels = _class_labels(schema.metadata or {})
        cells = {}
        for name, at in positions.items():
            heading, kind = schema.names[at], schema.types[at]
            binary = pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
            if name == "image" and (binary or (pa.types.is_struct(kind) and "bytes" in kind.names)):
                where = path.absolute()
                column = [f"parquet:{at}.{g}.{row}:{where}" for g, n in enumerate(sizes) for row in range(n)]
            else:
                values = file.read([heading]).column(0)
                values = values.cast(pa.large_string()) if binary else values
                column = [_text(value, path, heading) for value in values.to_pylist()]
                if heading in labels:
                    column = [labels[heading].get(number, "") for number in column]
            cells[name] = pd.Series(column, dtype="str")
    return Table(pd.DataFrame(cells), {name: schema.names[at] for name, at in positions.items()})


def _class_labels(metadata: dict[bytes, bytes]) -> dict[str, dict[str, str]]:
    """Hugging Face stores a class as a number, and the names in the file's metadata."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {
        heading: {str(number): label for number, label in enumerate(feature["names"])}
        for heading, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
