"""Print the results of `fits --json` as a Markdown table, and optionally chart them."""

import json
from pathlib import Path

import numpy as np

PEERS = {"scikit-learn": "scikit-learn", "intelex": "intelex", "liblinear": "LIBLINEAR"}
PEERS |= {"thundersvm": "ThunderSVM", "cuml": "cuML"}
MIN_PEER_SECONDS = 0.1  # the medians cover only the cases where the fastest peer takes longer


def get_fastest_peer(results, key):
    """The fastest peer's seconds for `key`, and its name."""
    times = ((results[tool][key], name) for tool, name in PEERS.items() if results.get(tool))
    return min(times, default=(np.nan, "no peer"))


def compute_ratios(results):
    """The fastest peer's time over jaxsmo's: empty cache, new process, warm, and predicting."""
    keys = ("first", "empty"), ("first", "first"), ("warm", "warm"), ("predict", "predict")
    return [
        get_fastest_peer(results, peer_key)[0] / results["jaxsmo"][jaxsmo_key]
        for peer_key, jaxsmo_key in keys
    ]


def print_table(cases):
    print("| case | fastest peer | empty cache | new process | warm | predict | peak GB |")
    print("|---|---|" + "--:|" * 5)
    for name, results in cases.items():
        jaxsmo_result, (seconds, peer) = results["jaxsmo"], get_fastest_peer(results, "warm")
        times = [jaxsmo_result[key] for key in ("empty", "first", "warm", "predict")]
        cells = (
            f"{duration:.2g} ({ratio:.{1 + (ratio < 0.1)}f}×)"
            for duration, ratio in zip(times, compute_ratios(results), strict=True)
        )
        peak = jaxsmo_result["peak"]
        print(f"| {name} | {seconds:.2g}, {peer} | {' | '.join(cells)} | {peak:.1f} |")
    ratios = [
        compute_ratios(each)
        for each in cases.values()
        if get_fastest_peer(each, "warm")[0] > MIN_PEER_SECONDS
    ]
    if not ratios:
        return
    medians = (f"**{median:.1f}×**" for median in np.median(ratios, axis=0))
    label = f"**median of {len(ratios)}**"
    print(f"| {label} | over {MIN_PEER_SECONDS} s | {' | '.join(medians)} | |")


def draw_chart(cases, path):
    from matplotlib.figure import Figure

    names = sorted(cases, key=lambda name: compute_ratios(cases[name])[1])
    figure = Figure((7, 1 + 0.3 * len(names)), layout="constrained")
    axes, positions = figure.subplots(), np.arange(len(names))
    for column, label, shift in (1, "first fit in a new process", 0.2), (2, "warm", -0.2):
        values = np.array([compute_ratios(cases[name])[column] for name in names])
        bars = axes.barh(positions + shift, values - 1, 0.4, left=1, label=label)
        axes.bar_label(bars, [f"{value:.1f}" for value in values], padding=3, fontsize=7)
    axes.axvline(1, color="k", linewidth=1)
    axes.set(xscale="log", xlabel="the fastest peer's time over jaxsmo's", xlim=(0.01, 90))
    axes.set_xticks([0.1, 0.5, 1, 2, 4, 10, 50], ["0.1", "0.5", "1", "2", "4", "10", "50"])
    axes.set_yticks(positions, names)
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=110)


def add_arguments(parser):
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--chart", help="also draw them here")


def run(arguments):
    cases = {k: v for path in arguments.results for k, v in json.loads(path.read_text()).items()}
    print_table(cases)
    if arguments.chart:
        draw_chart(cases, arguments.chart)
