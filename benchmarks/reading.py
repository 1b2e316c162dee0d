"""Reading CSV files, beside `pandas.read_csv` told their dialect: python -m benchmarks.reading"""

import io

import numpy as np
import pandas as pd

from benchmarks.timing import print_header, print_row, race
from rmtjax.io import read_table

# Rows, columns, the numbers' format, the delimiter and the decimal mark.
FILES = [
    (200, 20, "%.4f", ",", "."),
    (50_000, 40, "%.17g", ",", "."),
    (50_000, 40, "%.4f", ";", ","),
    (200, 10_000, "%.4f", "\t", "."),
    (50_000, 40, "%.18e", " ", "."),
]


def compare(n, p, style, delimiter, decimal):
    file = io.BytesIO()
    np.savetxt(file, np.random.default_rng(0).standard_normal((100, p)), style, delimiter)
    header = delimiter.join(f"x{index}" for index in range(p)) + "\n"
    content = header.encode() + file.getvalue().replace(b".", decimal.encode()) * (n // 100)
    dialect = {"sep": delimiter, "decimal": decimal}
    ours, theirs = race(
        {
            "rmtjax": lambda: read_table(io.BytesIO(content)).values,
            "pandas": lambda: pd.read_csv(io.BytesIO(content), **dialect).to_numpy(),
        },
        least_rounds=2,
    ).values()
    kind = f"{n:,} x {p:,}, `{content.splitlines()[1][:16].decode().replace(chr(9), '<tab>')}`"
    print_row(kind, len(content) / 1e6, ours * 1e3, theirs * 1e3, theirs / ours)


if __name__ == "__main__":
    print_header("File", "MB", "rmtjax, ms", "pandas, ms", "Ratio")
    for file in FILES:
        compare(*file)
