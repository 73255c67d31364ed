"""What the benchmarks share: their argument, their clock, and their table."""

import argparse
import multiprocessing
import os
import platform
import resource
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def main(parts: Mapping[str, Callable[[Path], None]], description: str | None) -> None:
    """Run the parts that the user names, or all of them, with an empty cache."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder with wikitext-2, ptb, imdb and the rest (see docs/data.md)")
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}")
    os.environ["PYTHONWARNINGS"] = "ignore"
    warnings.simplefilter("ignore")
    print(f"# {isolated(_hardware)}", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WORKBENCH_CACHE"] = cache
        for name in arguments.parts or parts:
            parts[name](arguments.data.resolve())


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The shortest wall time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process, so that neither side inherits the other's caches or allocator state."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if platform.system() == "Darwin" else 1e6)


def report(name: str, ours: float, peer: float, peer_name: str, note: str = "") -> None:
    print(f"{name}: ours {ours:.4g} s, {peer_name} {peer:.4g} s, ratio {peer / ours:.2f}. {note}".strip(), flush=True)


def _hardware() -> str:
    import torch

    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    processor = f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}, {os.cpu_count()} cores"
    return f"{processor}, {card}, torch {torch.__version__}"
