import signal

import numpy as np
import pytest
import torch

from model.network.clip import MAX_LOGIT_SCALE, Clip
from model.training import loop
from model.training.checkpoint import load_checkpoint
from model.training.distributed import DistributedContext
from model.training.mining import HardExampleMiner, MiningInfo
from model.training.precision import Precision
from model.training.presets import Recipe
from model.training.source import Batch, ValidationSet
from model.training.termination import TerminatedError
from tests.tiny import make_tiny_config, make_tiny_tokenizer

NEW_RUN = {"resume": False, "validate_first": False}


class ColourSource:
    description, labels = "noisy colours", ("red", "green", "blue")

    def __init__(self, signal_step=None, stop_signal=None):
        self.step, self.signal_step, self.stop_signal = 0, signal_step, stop_signal
        self.matches = np.arange(96)[:, None] % 3 == np.arange(3)
        noise = np.random.default_rng(0).integers(0, 99, (96, 16, 16, 3))
        self.images = torch.from_numpy(noise + 150 * self.matches[:, None, None])
        self.validation_set = ValidationSet(
            lambda: iter([self.images[80:]]), [*self.labels], self.matches[80:]
        )

    def __len__(self):
        return 80

    def sample_epoch(self, rng):
        return rng.permutation(len(self))

    def prefetch(self, indices):
        pass

    def load_batch(self, indices, shard, rng):
        self.step += 1
        if self.step == self.signal_step:
            signal.raise_signal(self.stop_signal)
        rows = self.miner.sample_rows(len(indices), rng)
        images = self.images.to(rows.device)[rows] + rng.normal()
        matches = torch.tensor(self.matches, device=rows.device)[rows]
        mining = MiningInfo(self.miner, rows, torch.arange(3, device=rows.device))
        return Batch(images, [*self.labels], matches, mining=mining)


def create_trainer(source, device="cpu", precision="fp32", epochs=2):
    torch.manual_seed(0)
    context = DistributedContext(torch.device(device))
    recipe = Recipe(epochs=epochs, batch_size=16, learning_rate=0.01, muon=True)
    precision = Precision(precision, context.device)
    source.miner = HardExampleMiner(len(source), context.device)
    return loop.Trainer(
        Clip(make_tiny_config()), make_tiny_tokenizer(), source, recipe, precision, context
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_learns_and_keeps_fp32_weights(tmp_path, device, precision):
    trainer, output_dtypes = create_trainer(ColourSource(), device, precision, epochs=4), set()
    trainer.network.image_tower.register_forward_hook(
        lambda _, __, output: output_dtypes.add(output.dtype)
    )
    assert trainer.fit(tmp_path / "checkpoint", **NEW_RUN).best_score == 1
    assert output_dtypes == {torch.float16 if precision == "fp16" else torch.bfloat16}
    assert trainer.precision.scaler.is_enabled() == (precision == "fp16")
    assert {weight.dtype for weight in trainer.network.parameters()} == {torch.float32}


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    checkpoint = tmp_path_factory.mktemp("uninterrupted") / "checkpoint"
    return create_trainer(ColourSource()).fit(checkpoint, **NEW_RUN)


def assert_resume_is_exact(checkpoint, expected):
    actual = create_trainer(ColourSource()).fit(checkpoint, resume=True, validate_first=False)
    torch.testing.assert_close(actual.best_weights, expected.best_weights, rtol=0, atol=0)
    assert actual.log == expected.log


def test_a_periodic_checkpoint_resumes_exactly(uninterrupted, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        create_trainer(ColourSource(9, signal.SIGINT)).fit(tmp_path / "checkpoint", **NEW_RUN)
    assert load_checkpoint(tmp_path / "checkpoint")["record"]["step"] == 8
    assert_resume_is_exact(tmp_path / "checkpoint", uninterrupted)


@pytest.mark.parametrize("step", [1, 5, 8, 10], ids=["first", "end of epoch", "mid-epoch", "last"])
def test_sigterm_saves_the_current_step_and_resumes_exactly(step, uninterrupted, tmp_path):
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(TerminatedError):
        create_trainer(ColourSource(step, signal.SIGTERM)).fit(tmp_path / "checkpoint", **NEW_RUN)
    assert signal.getsignal(signal.SIGTERM) == handler
    assert load_checkpoint(tmp_path / "checkpoint")["record"]["step"] == step
    assert_resume_is_exact(tmp_path / "checkpoint", uninterrupted)


def test_the_logit_scale_is_clamped_and_never_decays(tmp_path):
    trainer = create_trainer(ColourSource(), epochs=1)
    trainer.network.logit_scale.data.fill_(9)
    trainer.fit(tmp_path / "checkpoint", **NEW_RUN)
    assert trainer.network.logit_scale <= MAX_LOGIT_SCALE
    decayed, undecayed = trainer.optimizers[0].param_groups
    assert any(weight is trainer.network.logit_scale for weight in undecayed["params"])
    assert undecayed["weight_decay"] == 0 < decayed["weight_decay"]
