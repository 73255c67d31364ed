"""Run the CUDA tests and the GPU benchmarks, and write the figures under the card's name to runs/gpu-check.txt."""

import os
import subprocess
import sys
from pathlib import Path

import torch
from huggingface_hub import try_to_load_from_cache


def main(data: str) -> int:
    if not torch.cuda.is_available():
        print("gpu-check needs a CUDA GPU, and torch finds none", file=sys.stderr)
        return 1
    has_gpt2 = isinstance(try_to_load_from_cache("openai-community/gpt2", "model.safetensors"), str)
    commands = [
        ["-m", "pytest", "-q", "-m", "cuda", "tests/test_cuda.py"],
        ["benchmarks/training.py", data, "steps", "classifier"],
        ["benchmarks/perplexity.py", data, "small", "paper", *["gpt2-speed", "gpt2-figure"] * has_gpt2],
    ]
    figures = Path("runs/gpu-check.txt")
    figures.parent.mkdir(exist_ok=True)
    status = 0
    with figures.open("w", encoding="utf-8") as stream:
        print(
            torch.cuda.get_device_name(), "" if has_gpt2 else "(gpt2 skipped: not downloaded)", file=stream, flush=True
        )
        for command in commands:
            status |= subprocess.call(
                [sys.executable, *command], stdout=stream, env=os.environ | {"HF_HUB_OFFLINE": "1"}
            )
    print(figures.read_text(encoding="utf-8"))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
