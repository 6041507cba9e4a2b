"""Loading and saving of a run's weights."""

import torch
from safetensors import SafetensorError

from periprep.errors import InputError, RunError
from periprep.formats.run_directory import Run
from periprep.formats.tensor_files import StateDict, read_weights
from periprep.models.devices import move_to_device
from periprep.models.embedding_network import EmbeddingNetwork
from periprep.models.face_model_files import read_run_face_model
from periprep.models.joint_network import JointNetwork
from periprep.models.runtimes import Runtime, wrap_function

type RunNetwork = EmbeddingNetwork | JointNetwork
_ADAPTER_PREFIX = "adapter."


def get_state(network: RunNetwork) -> StateDict:
    if isinstance(network, EmbeddingNetwork):
        return dict(network.state_dict())
    return {**network.network.state_dict(), **network.adapter.state_dict(prefix=_ADAPTER_PREFIX)}


def get_runtime(network: RunNetwork) -> Runtime:
    return wrap_function(network.embed_crops) if isinstance(network, EmbeddingNetwork) else network.embed_eyes


def load_network(run: Run, device: torch.device) -> RunNetwork:
    network, face_model = load_own_network(run), run.config.face_model
    if not run.config.has_adapter:
        return move_to_device(network, device)
    face_network = read_run_face_model(run.directory, face_model).open_network() if face_model else None
    joint_network = JointNetwork(network, face_network, run.config)
    _load_state(joint_network.adapter, run, is_adapter=True)
    return move_to_device(joint_network.eval(), device)


def load_own_network(run: Run) -> EmbeddingNetwork:
    """Without the run's joint embedding and face model."""
    try:
        with torch.random.fork_rng(devices=[]):
            network = EmbeddingNetwork(run.config.network, run.config.crop.size)
    except InputError:
        raise RunError(
            f"{run.directory} uses the backbone {run.config.network.backbone}, which the installed timm cannot "
            "create. Install the timm release that the run was trained with, or a newer one."
        ) from None
    _load_state(network, run, is_adapter=False)
    return network.eval()


def _load_state(module: torch.nn.Module, run: Run, is_adapter: bool) -> None:
    try:
        stored = (
            (key, value) for key, value in read_weights(run).items() if key.startswith(_ADAPTER_PREFIX) == is_adapter
        )
        state = {key.removeprefix(_ADAPTER_PREFIX): value for key, value in stored}
        for name, child in module.named_children():
            if hasattr(child, "cohort"):
                child.cohort = state[f"{name}.cohort"]  # its size depends on the training data
        module.load_state_dict(state)
    except SafetensorError, RuntimeError, KeyError:
        raise run.build_corruption_error("the weights do not match the network") from None
