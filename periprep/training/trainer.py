"""Training of a configured run, from its first or last saved epoch to its weights file."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import torch

from periprep.atomic_io import write_atomically
from periprep.enums import Precision
from periprep.errors import TrainingError
from periprep.formats.crop_files import CropReader
from periprep.formats.crop_table import CropTable
from periprep.formats.run_config import RunConfig
from periprep.formats.run_directory import CHECKPOINT_FILENAME, FACE_MODEL_FILENAME, MANIFEST_FILENAME, EpochRecord, Run
from periprep.formats.tensor_files import write_weights
from periprep.formatting import format_count
from periprep.leakage.eye_comparison import add_eye_hashes
from periprep.models.devices import move_to_device
from periprep.models.embedding_network import EmbeddingNetwork
from periprep.models.joint_network import JointNetwork
from periprep.models.run_networks import get_state, load_own_network
from periprep.progress import logger
from periprep.training.classifiers import ClassificationModel
from periprep.training.crop_cache import CropCache
from periprep.training.cuda_graphs import suppress_stream_warning
from periprep.training.distributed import DistributedContext
from periprep.training.loop import TrainingLoop
from periprep.training.normalizer_fitting import fit_normalizers
from periprep.training.options import TrainingOptions
from periprep.training.parent_run import write_ancestor_manifests
from periprep.training.training_set import build_training_set, select_calibration_rows
from periprep.training.weight_fitting import fit_score_weights

_MAX_VERIFIED_FILES = 20_000  # before the first step; reading a million takes minutes
_OOM_MESSAGES = ("out of memory", "allocate memory", "bad_alloc", "could not create a primitive")


class Trainer:
    """The constructor validates all inputs, and writes nothing."""

    def __init__(self, manifest: CropTable, config: RunConfig, options: TrainingOptions, device: torch.device) -> None:
        self._manifest, self._options, self._device = manifest, options, device
        CropReader(manifest, config.crop.flip, config.crop.size).verify_files(_MAX_VERIFIED_FILES)
        self._data = build_training_set(manifest, config)
        with _configure_torch(device):
            torch.manual_seed(config.seed)
            network = EmbeddingNetwork(config.network, config.crop.size, options.initial_weights)
            if options.parent and options.loads_whole_parent:
                state = load_own_network(options.parent).state_dict()
                network.load_state_dict(
                    {k: v for k, v in state.items() if not k.startswith("normalizer.")}, strict=False
                )
            use_bf16 = config.precision is Precision.BF16
            self._model = ClassificationModel(network, self._data.step_class_count, config.loss, use_bf16)
        face_model = options.face_model_file
        self._network = JointNetwork(network, face_model.open_network() if face_model else None, config)

    def train(self, run: Run, context: DistributedContext, cache_bytes: int) -> Run:
        config, table, checkpoint_path = run.config, self._data.table, run.directory / CHECKPOINT_FILENAME
        if context.is_main_process:
            run.write_config()
        logger.info(
            f"Training {config.network.backbone} into {run.directory}: {format_count(len(table), 'crop')} of "
            f"{format_count(len(table.list_unique('user_id')), 'subject')}, on {self._device} in {config.precision}."
        )
        with _configure_torch(self._device), _translate_oom_errors(config), suppress_stream_warning():
            cache = CropCache(CropReader(table, config.crop.flip, config.crop.size), self._model.network, cache_bytes)
            loop = TrainingLoop(move_to_device(self._model, self._device), self._data, cache, config, context)
            if context.broadcast(checkpoint_path.exists()):
                loop.state.load_checkpoint(checkpoint_path)
                logger.info(f"Resuming after epoch {len(loop.state.history)}.")
            loop.run_epochs(checkpoint_path)
            if not context.is_main_process:
                return run
            history = loop.state.history
            del loop  # frees the optimizer's state
            fit_normalizers(move_to_device(self._network, self._device).eval(), cache, table, config)
            if config.has_adapter:
                fusion = fit_score_weights(self._network, select_calibration_rows(self._manifest, config), config)
                run = replace(run, config=config.replace_fields(fusion=fusion))
        return self._write_run(run, history)

    def _write_run(self, run: Run, history: list[EpochRecord]) -> Run:
        """The settings are written last, because their model ID marks the training as finished."""
        add_eye_hashes(self._manifest).rebase_crop_paths(run.directory / MANIFEST_FILENAME).write()
        if self._options.parent:
            write_ancestor_manifests(self._options.parent, run)
        if self._options.face_model_file:
            write_atomically(run.directory / FACE_MODEL_FILENAME, self._options.face_model_file.content)
        run.write_history(history)
        state = get_state(self._network if run.config.has_adapter else self._model.network)
        run = replace(run, model_id=write_weights(run.directory, state))
        run.write_config()
        (run.directory / CHECKPOINT_FILENAME).unlink(missing_ok=True)
        return run


@contextmanager
def _configure_torch(device: torch.device) -> Iterator[None]:
    """Make results deterministic and `device` current, as CUDA graphs require. The caller's state is restored."""
    # cudnn.flags() raises if the caller has set fp32_precision.
    cudnn, is_cuda = torch.backends.cudnn, device.type == "cuda"
    original_flags = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with torch.random.fork_rng(devices=[device] * is_cuda), torch.cuda.device(device) if is_cuda else nullcontext():
            yield
    finally:
        cudnn.deterministic, cudnn.benchmark = original_flags


@contextmanager
def _translate_oom_errors(config: RunConfig) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or any(message in str(error) for message in _OOM_MESSAGES)):
            raise
        raise TrainingError(
            "Out of memory; the last checkpoint is intact. Free memory or lower --cache-mb, and repeat the command to "
            f"resume.\nAlternatively, start a new run with a --batch-size below {config.batch_size}."
        ) from None
