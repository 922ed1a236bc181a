"""Lightning trains on two ranks, until a SIGTERM stops it in the third epoch.

Under torchrun each rank gets the signal, as it would from a scheduler. Otherwise Lightning starts
rank 1 itself, and rank 0 passes the signal on. Where that finds rank 1 is a matter of chance.
"""

import os
import signal

import lightning
import torch
import toy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader

LAUNCHER = "torchrun" if torch.distributed.is_torchelastic_launched() else "Lightning"
LAST_STEP = 19


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = toy.model()

    def training_step(self, batch):
        loss = mse_loss(self.model(batch[0]), batch[1])
        self.log("loss", loss, on_step=True, on_epoch=True, sync_dist=True)
        return loss

    def validation_step(self, batch):
        loss = mse_loss(self.model(batch[0]), batch[1])
        self.log("validation", loss, sync_dist=True)
        self.log("worst", loss, reduce_fx="max", sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=0.01)

    def on_train_epoch_end(self):
        self.report(f"epoch {self.current_epoch}", self.trainer.callback_metrics)

    def on_train_batch_end(self, *_):
        if self.global_step == LAST_STEP and self.signals_itself():
            os.kill(os.getpid(), signal.SIGTERM)

    def signals_itself(self):
        return LAUNCHER == "torchrun" or self.global_rank == 0

    def report(self, name, value):
        toy.report(self.global_rank, **{f"{name} under {LAUNCHER}": value})


lightning.seed_everything(0)
module = Regression()
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=2,
    strategy="ddp",
    max_epochs=3,
    default_root_dir="output",
    enable_progress_bar=False,
    log_every_n_steps=1,
)
try:
    trainer.fit(module, DataLoader(toy.dataset(), 4), DataLoader(toy.dataset(16), 4))
except SIGTERMException:
    if module.signals_itself():
        assert trainer.global_step == LAST_STEP
        module.report("weights", toy.digest(module.parameters()))
else:
    raise SystemExit("the SIGTERM did not stop the training")
