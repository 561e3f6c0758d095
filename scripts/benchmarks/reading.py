"""Time reading and encoding a CSV of numbers, dates and categories, beside `pandas.read_csv`.

"training" also infers the schema and expands the one-hot matrix, and "input" encodes a model's
input. The last line is the time and peak memory of `jaxsmo predict`, with 500 categories.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import get_peak_gigabytes, run_in_new_process, time_calls
from jaxsmo import cli
from jaxsmo.data.model_input import InputSpec, LabelUse, read_input
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.training_input import read_training

DIALECTS = {"ISO": {}, "decimal commas": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"}}


def generate_frame(row_count, category_count=20):
    import pandas as pd

    random = np.random.default_rng(0)
    columns = {f"x{k}": random.normal(0, 10 ** (k % 3), row_count).round(3) for k in range(4)}
    return pd.DataFrame(columns).assign(
        count=random.integers(0, 9999, row_count),
        day=np.datetime64("2000-01-01") + random.integers(0, 9000, row_count),
        town=np.char.add("town", random.integers(category_count, size=row_count).astype(str)),
        colour=random.choice(["red", "blue", "green"], row_count),
        y=np.where(columns["x0"] > 0, "yes", "no"),
    )


def measure_predict(*arguments):
    seconds, _, status = time_calls(lambda: cli.run(["predict", *map(str, arguments)]), repeats=0)
    if status:
        raise RuntimeError(f"jaxsmo predict exited with status {status}")
    return seconds, get_peak_gigabytes()


def add_arguments(parser):
    parser.add_argument("--rows", type=int, nargs="+", default=[50_000, 500_000])


def run(arguments):
    import pandas as pd

    import jaxsmo

    with tempfile.TemporaryDirectory() as directory:
        path, model_path = Path(directory, "table.csv"), Path(directory, "model.npz")
        for row_count in arguments.rows:
            for name, dialect in DIALECTS.items():
                generate_frame(row_count).to_csv(path, index=False, **dialect)
                train = functools.partial(read_training, path, ReadOptions(), "classification")
                examples = train()
                spec = InputSpec(examples.schema, examples.X.shape[1], "classification", None)
                calls = {
                    "training": train,
                    "input": functools.partial(
                        read_input, spec, path, ReadOptions(), LabelUse.IGNORED
                    ),
                    "pandas": functools.partial(pd.read_csv, path, parse_dates=["day"], **dialect),
                }
                times = (f"{key} {time_calls(call).warm:.3f} s" for key, call in calls.items())
                print(f"{row_count:8,} rows, {name:15}", *times, sep="  ", flush=True)
        frame = generate_frame(max(arguments.rows), 500)
        frame.to_csv(path, index=False)
        jaxsmo.save(jaxsmo.fit(frame[:6000], "y"), model_path)
        seconds, peak = run_in_new_process(
            measure_predict, model_path, path, "-o", Path(directory, "out")
        )
        print(f"predict, {len(frame):,} rows: {seconds:.1f} s, peak {1024 * peak:.0f} MB")
