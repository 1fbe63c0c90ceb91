"""Test loss over AutoGluon's, by default and with `--minutes`, on a folder like tables.py's.

    python benchmarks/budgets.py FOLDER [--minutes 0 1 5] [--results FILE.json] [--plot FILE.png]

0 minutes stands for the default. AutoGluon's scores come from the folder's peers.json: see
autogluon_peer.py. Runs that the results file has already are not made again.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from tables import loss_of, run_nntrain


def geometric_mean(values):
    return values.prod() ** (1 / len(values))


def plot(runs, peer_seconds, path):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    budgets = runs.groupby("minutes").agg({"seconds": "mean", "ratio": geometric_mean})
    axes.plot(budgets.seconds, budgets.ratio, "o-", label="nntrain")
    for minutes, (seconds, ratio) in budgets.iterrows():
        name = f"--minutes {minutes:g}" if minutes else "default"
        place = {"xytext": (0, 8), "textcoords": "offset points", "ha": "center"}
        axes.annotate(f"{name}\n{ratio:.3f}", (seconds, ratio), **place)
    axes.plot(peer_seconds, 1, "s", label="AutoGluon")
    axes.set(xscale="log", xlabel="mean seconds for a table", ylabel="test loss over AutoGluon's")
    axes.set_xticks(ticks := [10, 30, 60, 120, 300], map(str, ticks))
    axes.margins(0.1)
    axes.legend()
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, nargs="+", default=[0, 1, 5])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--results", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    tasks = json.loads((options.folder / "tasks.json").read_text())
    peers = json.loads((options.folder / "peers.json").read_text())
    saved = options.results
    done = json.loads(saved.read_text()) if saved and saved.exists() else {}
    rows = []
    for minutes in options.minutes:
        for name, task in tasks.items():
            if (key := f"{name} {minutes:g} {options.seed}") not in done:
                files = [options.folder / f"{name}.{part}.csv" for part in ("train", "test")]
                done[key] = run_nntrain(*files, task, options.seed, minutes=minutes)
                if saved:
                    saved.write_text(json.dumps(done))
            loss, seconds = done[key]
            rows.append((name, minutes, loss / loss_of(peers[name]["autogluon"]), seconds))
    runs = pd.DataFrame(rows, columns=["table", "minutes", "ratio", "seconds"])
    table = runs.pivot(index="table", columns="minutes")
    table.loc["all"] = [*table.ratio.apply(geometric_mean), *table.seconds.sum()]
    peer_seconds = sum(peers[name]["autogluon"]["fit_seconds"] for name in tasks)
    print(table.to_string(float_format="{:.3f}".format))
    print(f"AutoGluon took {peer_seconds:.0f} s.")
    if options.plot:
        plot(runs, peer_seconds / len(tasks), options.plot)


if __name__ == "__main__":
    main()
