"""Transformers' Trainer trains a small GPT-2, evaluates it, and resumes from a checkpoint."""

import torch
import toy
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed


def texts(count):
    tokens = torch.randint(64, (count, 16), generator=torch.Generator().manual_seed(count))
    return [{"input_ids": each, "labels": each} for each in tokens]


def accuracy(prediction):
    guesses = prediction.predictions.argmax(-1)[:, :-1]
    return {"accuracy": (guesses == prediction.label_ids[:, 1:]).mean()}


def train(name, checkpoint=None):
    set_seed(0)
    config = GPT2Config(
        vocab_size=64, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
    arguments = TrainingArguments(
        "output",
        use_cpu=True,
        max_steps=8,
        learning_rate=0.01,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=4,
        save_steps=4,
        disable_tqdm=True,
    )
    trainer = Trainer(
        GPT2LMHeadModel(config),
        arguments,
        train_dataset=texts(64),
        eval_dataset=texts(13),  # which does not divide among the ranks
        compute_metrics=accuracy,
    )
    trainer.train(checkpoint)
    results = {
        key: [entry[key] for entry in trainer.state.log_history if key in entry]
        for key in ("loss", "grad_norm", "eval_loss", "eval_accuracy")
    }
    assert len(results["loss"]) == 8
    results["weights"] = toy.digest(trainer.model.parameters())
    toy.report(arguments.process_index, **{name: results})
    trainer.accelerator.wait_for_everyone()


train("trained")
train("resumed", "output/checkpoint-4")
torch.distributed.destroy_process_group()
