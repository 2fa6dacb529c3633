"""Both trainers on two CPU processes. This file is also the program that each process runs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.integrations.model import QUICK, RATE, TEXTS, WORDS, Vae, counting, rate_of
from vaeprobe import InputError


@pytest.mark.tools
def test_one_process_probes_and_each_gets_the_metrics(tmp_path, pytestconfig):
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    environment = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath), "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, *launch, __file__], cwd=tmp_path, env=environment, check=True, timeout=500
    )
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")
    assert (first["calls"], second["calls"]) == (6, 0)  # a rehearsal and two epochs, twice
    for found in (first, second):
        assert found["logged"] == pytest.approx(found["true"], rel=1e-5)
        assert "limit" in found["refusal"]


def train_with_both():
    from lightning.pytorch.callbacks import EarlyStopping
    from torch.distributed.fsdp import fully_shard

    from tests.integrations import test_lightning, test_trainer

    calls = []
    trainer = test_trainer.trainer_of(
        "out", ddp_backend="gloo", eval_strategy="epoch", metric_for_best_model=RATE
    )
    test_trainer.ProbeCallback(TEXTS, make_adapter=counting(calls), **QUICK).attach(trainer)
    trainer.train()
    logged = [line[f"eval_{RATE}"] for line in trainer.state.log_history if f"eval_{RATE}" in line][-1:]

    two = {"devices": 2, "strategy": "ddp"}
    callback = test_lightning.ProbeCallback(TEXTS, make_adapter=counting(calls), **QUICK)
    fitted, module = test_lightning.fit([callback, EarlyStopping(RATE)], **two)
    logged.append(fitted.callback_metrics[RATE].item())
    with pytest.raises(InputError) as refusal:
        test_lightning.fit([test_lightning.ProbeCallback(TEXTS, WORDS, limit=0)], **two)
    with pytest.raises(InputError, match="sharded"):
        callback.rehearse(fully_shard(Vae()), {})
    true = [rate_of(each.state_dict()) for each in (trainer.model, module)]
    found = {"calls": len(calls), "logged": logged, "true": true, "refusal": str(refusal.value)}
    Path(f"{os.environ['RANK']}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    train_with_both()
