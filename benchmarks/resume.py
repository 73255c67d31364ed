"""Kill a whole ULMFiT run at random moments, resume it each time, and compare its weights with a run left alone."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import main

N_KILLS = 20
STAGES = ("lm", "finetuned", "classifier")


def kills(data: Path) -> None:
    generator = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        corpus, alone, killed = (Path(scratch, name) for name in ("corpus", "alone", "killed"))
        corpus.mkdir()
        (corpus / "train.txt").write_bytes((data / "ptb/ptb.valid.txt").read_bytes())
        (corpus / "valid.txt").write_bytes((data / "ptb/ptb.train.txt").read_bytes()[:20_000])
        command = [sys.executable, "-m", "workbench", "ulmfit", str(corpus), str(data / "imdb/fastai-sample.csv")]
        command += ["--preset", "tiny", "--epochs", "3", "--device", "cpu", "--resume", "--out"]
        subprocess.run([*command, str(alone)], check=True, capture_output=True)

        def newest_checkpoint() -> float:
            try:
                return max((file.stat().st_mtime for file in killed.glob("*/checkpoint.pt")), default=0)
            except FileNotFoundError:  # a stage has just finished
                return 0

        stages_hit = []
        for _ in range(N_KILLS):
            started = time.time()
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen([*command, str(killed), "--checkpoint-seconds", "0.05"], **quiet)
            while process.poll() is None and newest_checkpoint() < started:  # start-up has nothing to lose
                time.sleep(0.02)
            time.sleep(generator.uniform(0, 1))
            if process.poll() is None:
                stages_hit.append(STAGES[min(2, len(list(killed.glob("*/settings.json"))))])
            process.kill()
            process.wait()
        subprocess.run([*command, str(killed)], check=True, capture_output=True)

        def weights(run: Path) -> list[bytes]:
            return [(run / stage / "weights.safetensors").read_bytes() for stage in STAGES]

        counts = {stage: stages_hit.count(stage) for stage in STAGES}
        print(f"{len(stages_hit)} kills {counts}; identical weights: {weights(alone) == weights(killed)}")


if __name__ == "__main__":
    main({"kills": kills}, __doc__)
