"""The epoch loop. Each epoch is seeded separately, so a resumed run equals an uninterrupted one."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from periprep.errors import TrainingError
from periprep.formats.event_file import write_event_file
from periprep.formats.run_config import RunConfig
from periprep.formats.run_directory import EpochRecord
from periprep.formatting import format_percent
from periprep.models.devices import copy_to_device
from periprep.progress import logger, track_progress
from periprep.training.augmentation import augment_batch, get_upside_down_mask
from periprep.training.checkpointing import TrainingState
from periprep.training.class_sampling import ClassSampler
from periprep.training.classifiers import ClassificationModel, compute_gradients
from periprep.training.crop_cache import CropCache
from periprep.training.cuda_graphs import capture_cuda_graphs
from periprep.training.distributed import DistributedContext
from periprep.training.losses import OEBSLoss
from periprep.training.training_set import TrainingSet
from periprep.training.validation import EpochValidator

_LOSS_CHECK_INTERVAL = 8  # reading the loss synchronizes with the GPU


class TrainingLoop:
    def __init__(
        self,
        model: ClassificationModel,
        data: TrainingSet,
        cache: CropCache,
        config: RunConfig,
        context: DistributedContext,
    ) -> None:
        self._validator = EpochValidator(data.validation_table, model, config)
        self._model, self._cache, self._config, self._context = model, cache, config, context
        self._device, self._criterion = model.network.device, OEBSLoss(config.oebs)
        self._classes, self._opposites = torch.tensor(data.classes), torch.tensor(data.opposites)
        self._is_upside_down = get_upside_down_mask(torch.tensor(data.table.is_right), config.crop.flip)
        self._training_indices = torch.tensor(np.flatnonzero(~data.is_validation))
        self._validation_indices = torch.tensor(np.flatnonzero(data.is_validation))
        world_size = context.world_size
        self._batch_size = min(config.batch_size, len(self._training_indices)) // world_size * world_size
        if self._batch_size < 2 * world_size:
            raise TrainingError("A batch needs at least 2 crops per process. Increase --batch-size, or add images.")
        self._step_count = len(self._training_indices) // self._batch_size
        self._wrapped = context.wrap_ddp(model) if world_size > 1 else capture_cuda_graphs(model, self._batch_size)
        optimizer = torch.optim.AdamW(model.parameters(), weight_decay=config.weight_decay, fused=True)
        is_sampled = data.step_class_count < data.class_count
        self._sampler = ClassSampler(model.classifier, optimizer, data.class_count) if is_sampled else None
        self.state = TrainingState(model, optimizer, class_banks=self._sampler.banks if self._sampler else {})

    def run_epochs(self, checkpoint_path: Path) -> None:
        history, epoch_size = self.state.history, self._step_count * self._batch_size
        with track_progress("Training", (self._config.epochs - len(history)) * epoch_size, "images") as advance:
            while (epoch := len(history)) < self._config.epochs and not self._should_stop_early():
                start_time = time.monotonic()
                loss = self._train_epoch(epoch, advance)
                throughput = round(epoch_size / (time.monotonic() - start_time), 1)
                validation_loss, validation_eer = self._compute_validation_loss(epoch), self._validator.measure_eer()
                history.append(EpochRecord(epoch + 1, loss, throughput, validation_loss, validation_eer))
                if len(self._validation_indices) and self._count_epochs_since_best() == 0:
                    self.state.best_model = {key: tensor.clone() for key, tensor in self._model.state_dict().items()}
                if self._context.is_main_process:
                    self.state.save_checkpoint(checkpoint_path)
                    write_event_file(checkpoint_path.parent, history)
                    logger.info(f"Epoch {epoch + 1}: loss {loss:.3f}, validation EER {format_percent(validation_eer)}.")
        if self.state.best_model:
            self._model.load_state_dict(self.state.best_model)

    def _train_epoch(self, epoch: int, advance: Callable[..., None]) -> float:
        order = np.random.default_rng([self._config.seed, epoch]).permutation(len(self._training_indices))
        indices = self._training_indices[torch.from_numpy(order[: self._step_count * self._batch_size])]
        process_seed = int(np.random.default_rng([self._config.seed, epoch, self._context.rank + 1]).integers(2**62))
        generator = torch.Generator().manual_seed(process_seed)
        torch.manual_seed(process_seed + 1)  # for dropout in the backbone
        self._model.train()
        loss_sum, mean_loss = torch.zeros((), device=self._device), math.nan
        batches = indices.view(self._step_count, -1).unbind()
        shards = self._cache.iter_batches([self._context.shard_batch(batch) for batch in batches])
        for step, (batch, images) in enumerate(zip(batches, shards, strict=True), start=1):
            self.state.optimizer.param_groups[0]["lr"] = self._compute_learning_rate(epoch * self._step_count + step)
            with self._select_classes(batch, epoch * self._step_count + step) as labels:
                loss_sum += self._train_step(batch, images, labels, generator)
            if step == self._step_count or step % _LOSS_CHECK_INTERVAL == 1:
                mean_loss = self._check_finite(self._context.reduce_mean(loss_sum) / step, epoch)
            advance(self._batch_size, f"epoch {epoch + 1}/{self._config.epochs}, loss {mean_loss:.3f}")
        # The last optimizer step can produce non-finite weights after the last loss was read.
        self._check_finite(float(sum(tensor.sum() for tensor in self._model.state_dict().values())), epoch)
        return mean_loss

    def _select_classes(self, batch: Tensor, step: int) -> AbstractContextManager[list[Tensor]]:
        """Yield the classes and the opposite classes of all processes' crops, as rows of the classifier."""
        classes, opposites = self._classes[batch], self._opposites[batch]
        if not self._sampler:
            return nullcontext([classes, opposites])
        return self._sampler.load_sample(classes, opposites, np.random.default_rng([step, self._config.seed]))

    def _train_step(self, batch: Tensor, images: Tensor, labels: list[Tensor], generator: torch.Generator) -> Tensor:
        shard = self._context.shard_batch
        images = augment_batch(images, self._is_upside_down[shard(batch)], self._config.augmentation, generator)
        labels = [copy_to_device(shard(values), self._device) for values in labels]
        loss = compute_gradients(self._model, self._wrapped, self._criterion, images, *labels)
        self.state.optimizer.step()
        return loss

    def _compute_learning_rate(self, step: int) -> float:
        """Linear warm-up, then cosine decay to 0."""
        fraction, warmup = (step - 0.5) / (self._config.epochs * self._step_count), self._config.warmup_fraction
        decay = (1 + math.cos(math.pi * (fraction - warmup) / (1 - warmup))) / 2
        return self._config.learning_rate * (fraction / warmup if fraction < warmup else decay)

    def _check_finite(self, loss: float, epoch: int) -> float:
        if not math.isfinite(loss):
            raise TrainingError(
                f"The loss is not finite in epoch {epoch + 1}; any earlier checkpoint is intact.\n"
                f"Start a new run with a --learning-rate below {self._config.learning_rate:g}, or --precision fp32."
            )
        return loss

    @torch.no_grad()
    def _compute_validation_loss(self, epoch: int) -> float | None:
        if not len(self._validation_indices):
            return None
        self._model.eval()
        loss_sum = 0.0
        batches = self._validation_indices.split(self._batch_size)
        for batch, images in zip(batches, self._cache.iter_batches(batches), strict=True):
            with self._select_classes(batch, step=0) as (classes, _):
                logits = self._model(images, classes := classes.to(self._device))
            loss_sum += float(functional.cross_entropy(logits, classes, reduction="sum"))
        # Broadcast, so that all processes stop at the same epoch.
        return self._check_finite(self._context.broadcast(loss_sum / len(self._validation_indices)), epoch)

    def _count_epochs_since_best(self) -> int:
        losses = [record.validation_loss for record in self.state.history if record.validation_loss is not None]
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0

    def _should_stop_early(self) -> bool:
        return 0 < self._config.early_stopping_epochs <= self._count_epochs_since_best()
