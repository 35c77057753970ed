"""Runs a trainer for a few steps, then prints the time of its first step and its steps per second.

Usage: python -m bench.training.step_timer clipserve|open_clip OPTION...
Worker processes import this module, so its imports are inside the functions.
"""

import json
import sys
import time
from pathlib import Path

WARMUP_STEPS, TIMED_STEPS = 5, 20


def exit_after_timed_steps():
    import torch
    from torch.optim.optimizer import register_optimizer_step_post_hook

    step_times = []

    def record_step(optimizer, *_):
        if isinstance(optimizer, torch.optim.AdamW):  # clipserve steps Muon too
            step_times.append(time.monotonic())
        if len(step_times) == WARMUP_STEPS + TIMED_STEPS:
            seconds = step_times[-1] - step_times[WARMUP_STEPS - 1]
            print(json.dumps([step_times[0], TIMED_STEPS / seconds]), flush=True)
            sys.exit(0)

    register_optimizer_step_post_hook(record_step)


def run_clipserve(options):
    from service.cli import main

    exit_after_timed_steps()
    sys.exit(main(["train", *options]))


def run_open_clip(options):
    """Train the `small` towers, padding texts to the batch's longest as clipserve does."""
    import open_clip
    import torch
    from open_clip_train.main import main

    from model.network.towers import ResidualNetwork, TextTransformer
    from model.training.presets import PRESETS

    config = PRESETS["small"].model
    size, text_config = config.preprocessing.size, config.architecture.text

    class TextTower(TextTransformer):
        context_length, vocab_size = config.tokenization.context_length, text_config.vocab_size

        def forward(self, ids):
            ids = ids[:, : int(ids.argmax(1).max()) + 1]  # the end token has the highest id
            return super().forward(ids % self.vocab_size)  # open_clip's vocabulary is larger

    def build_image_tower(dim, *_):
        tower = ResidualNetwork(config.architecture.image, size, 3, dim)
        tower.image_size = (size, size)
        return tower.to(memory_format=torch.channels_last)

    open_clip.model._build_vision_tower = build_image_tower
    open_clip.model._build_text_tower = lambda dim, *_: TextTower(
        text_config, TextTower.context_length, dim
    )
    model_config = {
        "embed_dim": config.dim,
        "custom_text": True,
        "vision_cfg": {"image_size": size},
        "text_cfg": {},
    }
    config_file = Path(options[options.index("--logs") + 1], "clipserve-small.json")
    config_file.write_text(json.dumps(model_config))
    open_clip.add_model_config(config_file)
    exit_after_timed_steps()
    main(["--model", config_file.stem, *options])


if __name__ == "__main__":
    {"clipserve": run_clipserve, "open_clip": run_open_clip}[sys.argv[1]](sys.argv[2:])
