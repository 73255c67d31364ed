import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import workbench as wb
from workbench.training.distributed import Ranks

SCRIPT = Path(__file__).parent / "two_ranks.py"


def torchrun(*arguments):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    command = [sys.executable, *launcher, "--local-addr=127.0.0.1", *map(str, arguments)]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    process = subprocess.run(command, capture_output=True, text=True, timeout=300, env=env)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("n_ranks", [2, 3])
def test_each_ranks_rows_continue_and_steps_are_equal(n_ranks):
    dl = wb.lm_dataloaders(np.arange(1000), np.arange(10), batch_size=8, bptt=11, device="cpu").train
    shares = [list(dl.new(ranks=Ranks(rank, n_ranks)).batches()) for rank in range(n_ranks)]
    assert {len(share) for share in shares} == {len(dl)}
    rows = torch.cat([torch.cat([inputs for inputs, _ in share], dim=1) for share in shares])
    assert rows.flatten().tolist() == list(range(992))


def test_two_ranks_equal_one_process_and_resume_exactly(sample, task_files, bert, tmp_path):
    (tmp_path / "one").mkdir()
    runpy.run_path(str(SCRIPT))["run"](sample, task_files, bert, tmp_path / "one")
    torchrun(SCRIPT, sample, task_files, bert, tmp_path)
    single = torch.load(tmp_path / "one/rank-none.pt")
    for rank in range(2):
        found = torch.load(tmp_path / f"rank-{rank}.pt")
        for name in ("lm", "classifier", "tagger", "student", "loaded"):
            torch.testing.assert_close(found[name], single[name], atol=1e-5, rtol=1e-6)
        torch.testing.assert_close(found["resumed"], found["alone"], atol=0, rtol=0)


def test_the_whole_command_under_torchrun(sample, tmp_path, cli):
    arguments = ["ulmfit", sample / "wiki", sample / "train.csv", "--test", sample / "test.csv", "--preset", "tiny"]
    arguments += ["--epochs", 2, "--pretrain-batch-size", 8, "--json", "--out"]
    together = json.loads(torchrun("-m", "workbench", *arguments, tmp_path / "two"))  # one object, so one writer
    assert together["perplexity"] == pytest.approx(cli(*arguments, tmp_path / "one").json["perplexity"], rel=0.1)
    again = wb.load(tmp_path / "two/lm").validate(sample / "wiki/wiki.valid.tokens")
    assert together["lm"]["valid_perplexity"] == pytest.approx(again.perplexity, rel=1e-5)
