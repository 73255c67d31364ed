"""The public calls and commands, each on a small input and on a hundred times as much: ten times the usual size."""

import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import calls
from harness import main, timed

import workbench as wb

SIZES = (40, 4000)  # reviews; a usual spreadsheet has a few hundred


def table(list_calls: Callable[[Path, int], calls.Calls], data: Path) -> None:
    """A first round with other reviews pays for the imports. A peer is timed on the large input."""
    reviews, cells = wb.read_imdb(data / "imdb/test.csv.bz2"), {}
    for seed, size in enumerate(SIZES if list_calls is calls.commands else (SIZES[0], *SIZES)):
        with tempfile.TemporaryDirectory() as name:
            calls.write_inputs(reviews.sample(size, seed), Path(name))
            for call in list_calls(Path(name), size):
                cells.setdefault(call.name, []).append(ours := timed(call.ours)[0])
                peer = timed(call.peer)[0] if call.peer else None
                if size == SIZES[-1]:
                    small = cells[call.name][-2]
                    beside = f"{call.peer_name}: {peer:.2g} s | {peer / ours:.1f}" if peer else " | "
                    print(f"| {call.name} | {small:.2g} s | {ours:.2g} s | {ours / small:.0f} | {beside} |", flush=True)


def latency(data: Path) -> None:
    print(f"workbench --help: {timed(calls.command('--help').ours, 5)[0]:.2f} s")
    reviews = wb.read_imdb(data / "imdb/fastai-sample.csv")
    text = " ".join(" ".join(reviews.texts[:9].to_pylist()).split()[:200])
    with tempfile.TemporaryDirectory() as folder:
        learn = wb.classifier_learner(wb.classifier_dataloaders(reviews.sample(100)))
        with learn.no_bar(), learn.no_logging():
            learn.fit(1)
        loaded = wb.load(wb.save(learn, Path(folder, "model")))
        times = sorted(timed(partial(loaded.predict, [text]))[0] for _ in range(51))
        print(f"one prediction of 200 words: {1000 * times[25]:.1f} ms, the median of 51")
        record = wb.read_record(Path(folder, "model"))
        shutil.rmtree(Path(folder, "model"))
        record["curves"] |= {name: [0.12345] * 400 for name in ("steps", "train_loss", "lr")}
        for number in range(500):
            Path(folder, str(number)).mkdir()
            record["settings"] |= {"seed": number % 5, "lr": number // 5}
            Path(folder, str(number), "run.json").write_text(json.dumps(record, indent=2))
        print(f"workbench report on 500 runs: {timed(calls.command('report', folder).ours, 3)[0]:.2f} s")


if __name__ == "__main__":
    tables = {
        part.__name__: partial(table, part) for part in (calls.reading, calls.models, calls.tasks, calls.commands)
    }
    main({"latency": latency, **tables}, __doc__)
