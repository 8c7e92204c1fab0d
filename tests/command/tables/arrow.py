"""`write FOLDER` saves one edge table as pyarrow and pandas do. `read FOLDER` checks windrow's answers there."""

import bz2
import datetime
import decimal
import gzip
import lzma
import sys
from pathlib import Path

import pandas
import pyarrow
import pyarrow.csv
import pyarrow.parquet

folder = Path(sys.argv[2])
if sys.argv[1] == "write":
    count = 3000
    table = pyarrow.table({
        "note": [None if row % 3 else f'line\n"{row}",' for row in range(count)],
        "day": [datetime.date(2021, 3, 1)] * count,
        "source": pyarrow.array([f"v{row}" for row in range(count)]).dictionary_encode(),
        "target": [f"v{row + 1}" for row in range(count)],
        "weight": [decimal.Decimal("0.25")] * count,
        "age": [None if row % 2 else row for row in range(count)],
    })
    pyarrow.csv.write_csv(table, folder / "arrow.csv")
    for codec in ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]:
        version = "2.0" if codec in ["zstd", "none"] else "1.0"
        path = folder / f"{codec}.parquet"
        pyarrow.parquet.write_table(table, path, compression=codec, row_group_size=700, data_page_version=version)
    pyarrow.parquet.write_to_dataset(table, folder / "dataset", row_group_size=500, max_rows_per_file=1000)
    frame = table.to_pandas().astype({"weight": float, "day": str})
    frame.to_parquet(folder / "pandas.parquet")
    frame.to_json(folder / "pandas.jsonl", orient="records", lines=True)
    for ending in ["csv", "csv.gz", "csv.bz2", "csv.xz"]:
        frame.to_csv(folder / f"pandas.{ending}")
    # Two streams in one file, as parallel compressors write.
    text = (folder / "pandas.csv").read_bytes()
    for module in [bz2, gzip, lzma]:
        (folder / f"joined-{module.__name__}").write_bytes(module.compress(text[:999]) + module.compress(text[999:]))
else:
    right = {"vertex": ["7", "=x", "a,b", "far"], "distance": [0, 0.5, 2.5, float("inf")], "parent": ["7", "7", "=x", None]}
    for name in ["file.parquet", "parts.parquet"]:
        assert pyarrow.parquet.read_table(folder / name).sort_by("vertex").to_pydict() == right, name
        assert len(pandas.read_parquet(folder / name)) == 4
    for frame in [pandas.read_csv(folder / "file.csv"), pyarrow.csv.read_csv(folder / "file.csv").to_pandas()]:
        assert list(frame.vertex) == ["7", "'=x", "a,b", "far"] and list(frame.distance) == right["distance"]
