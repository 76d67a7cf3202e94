"""Run as a script: trains under Lightning on two ranks, and writes down the batches of each run."""

import json
import sys
import warnings
from pathlib import Path

sys.modules["tensorflow"] = sys.modules["tensorflow_datasets"] = None

import lightning  # noqa: E402
import torch  # noqa: E402
from lightning.pytorch.callbacks import ModelCheckpoint  # noqa: E402

import scitfds  # noqa: E402
from tests.loading.lightning_restarts import OPTIONS, RESTARTS  # noqa: E402

AT_STEP_8 = "mid-epoch/0.ckpt"


def loader(split="train", **options):
    return scitfds.torch.loader("made", split, data_dir=sys.argv[1], **OPTIONS | options)


class Model(lightning.LightningModule):
    def __init__(self, path, estimates=False, fails_at=None, halts=()):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
        self.path, self.estimates, self.fails_at, self.halts = path, estimates, fails_at, halts
        self.seen = {"train": [], "validation": [], "prediction": []}

    def note(self, stage, batch):
        batches = batch if isinstance(batch, list) else [batch]
        self.seen[stage].append([[one["id"].tolist(), one["x"].tolist()] for one in batches])
        Path(f"{self.path}.{self.global_rank}.json").write_text(json.dumps(self.seen))
        return self.layer(batches[0]["y"] / 100).square().sum()

    def training_step(self, batch):
        if len(self.seen["train"]) == self.fails_at:
            raise InterruptedError
        self.trainer.should_stop = self.global_step + 1 in self.halts
        return self.note("train", batch)

    def validation_step(self, batch):
        loss = self.note("validation", batch)
        self.log("loss", loss)  # which has Lightning find the batch's size

    def predict_step(self, batch):
        self.note("prediction", batch)

    def configure_optimizers(self):
        if self.estimates:
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), 0.01)


class Data(lightning.LightningDataModule):
    def __init__(self, restart):
        super().__init__()
        self.restart = restart

    def train_dataloader(self):
        if self.restart.grows:  # Lightning asks before it counts a restored epoch as completed
            return loader(batch_size=10 + self.trainer.fit_loop.epoch_progress.current.processed)
        loaders = [loader(**options) for options in self.restart.loaders]
        return loaders if len(loaders) > 1 else loaders[0]

    def val_dataloader(self):
        return loader("test") if self.restart.validates else []


def trainer(strategy="ddp", **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options.setdefault("enable_checkpointing", "callbacks" in options)
    return lightning.Trainer(accelerator="cpu", devices=2, strategy=strategy, **quiet, **options)


def run(name, restart):
    def fit(part, options, checkpoint=None, fails_at=None):
        model = Model(f"{name}.{part}", restart.estimates, fails_at, restart.halts)
        fitting = trainer(**restart.both | options)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                fitting.fit(model, datamodule=Data(restart), ckpt_path=checkpoint)
            except InterruptedError:
                assert fails_at is not None
        said = [str(one.message) for one in caught if one.category is scitfds.ScitfdsWarning]
        Path(f"{name}.{part}.{fitting.global_rank}.warnings").write_text("\n".join(said))
        return fitting

    if not restart.halts:
        fit("unbroken", restart.whole)
    checkpoint = None
    for number, stop in enumerate(restart.stops):
        path = f"{name}/{number}.ckpt"
        saver = ModelCheckpoint(name, str(number), **restart.saving or {})
        saving = {} if restart.saving is None else {"callbacks": [saver]}
        stopped = fit(number, stop | saving, checkpoint, restart.fails_at)
        if restart.saving is None:
            stopped.save_checkpoint(path)
        stopped.strategy.barrier()
        checkpoint = path
    fit(len(restart.stops), restart.whole, checkpoint)


def resume_with_another_seed(reloads):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitting = trainer(max_epochs=2, reload_dataloaders_every_n_epochs=reloads)
        fitting.fit(Model(f"seed{reloads}"), loader(seed=1), ckpt_path=AT_STEP_8)
    said = "\n".join(str(one.message) for one in caught)
    Path(f"seed{reloads}.{fitting.global_rank}.warnings").write_text(said)


def main():
    if sys.argv[2] == "ddp_spawn":
        trainer("ddp_spawn", max_epochs=3).fit(Model("spawn"), loader(), ckpt_path=AT_STEP_8)
        return
    # Before there is a process group, and for rank 0 before there is a second process.
    train, test, everything = loader(), loader("test", shuffle=False), loader(world_size=1)
    trainer(max_epochs=3).fit(Model("early"), train, test)
    trainer(max_epochs=1).fit(Model("everything"), everything)
    trainer(max_epochs=2, overfit_batches=2).fit(Model("overfit"), train)
    trainer().predict(Model("predict"), test)
    fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    plain, model = loader(), Model(f"fabric{fabric.global_rank}")
    for _ in range(3):
        for batch in plain:
            model.note("train", fabric.to_device(batch))
    for name, restart in RESTARTS.items():
        run(name, restart)
    for reloads in (0, 1):
        resume_with_another_seed(reloads)


if __name__ == "__main__":
    main()
