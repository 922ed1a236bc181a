"""The program that trainer_step.py times: trainer_finetune.py FOLDER STEPS TOKENS

Trainer fine-tunes distilgpt2 on Python's reference. The steps' losses and times go to the folder.
"""

import json
import sys
import time
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from torch_generation import MODEL


class Clock(TrainerCallback):  # type: ignore[misc]
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_train_begin(self, *_: object, **__: object) -> None:
        self.times.append(time.perf_counter())

    on_step_end = on_train_begin


def main(folder: str, steps: int, tokens: int) -> None:
    text = torch.tensor(AutoTokenizer.from_pretrained(MODEL).encode(topics["types"], verbose=False))
    clock = Clock()
    trainer = Trainer(
        AutoModelForCausalLM.from_pretrained(MODEL),
        TrainingArguments(
            folder,
            use_cpu=True,
            max_steps=steps,
            per_device_train_batch_size=1,
            logging_steps=1,
            save_strategy="no",
            disable_tqdm=True,
        ),
        train_dataset=[{"input_ids": x, "labels": x} for x in text.unfold(0, tokens, tokens)],
        callbacks=[clock],
    )
    trainer.train()
    if trainer.is_world_process_zero():
        threads = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
        results = {
            "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
            "seconds": [end - start for start, end in pairwise(clock.times)],
            "has_gloo_threads": any("gloo" in name for name in threads),
        }
        Path(folder, "steps.json").write_text(json.dumps(results))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
