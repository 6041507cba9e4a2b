"""Run by torchrun. Prints the relative error of distributed gradients, for each recipe and OEBS mode."""

import itertools

import torch

from periprep.formats.run_config import NetworkConfig
from periprep.models.embedding_network import EmbeddingNetwork
from periprep.training.classifiers import ClassificationModel, compute_gradients
from periprep.training.distributed import DistributedContext, init_distributed
from periprep.training.losses import OEBSLoss
from periprep.training.recipes import RECIPES


def compute_step_gradients(recipe, mode, context):
    torch.manual_seed(0)
    network = EmbeddingNetwork(NetworkConfig("resnet18", 32, recipe.truncation, recipe.head), 32)
    model = ClassificationModel(network, 8, recipe.loss, use_bf16=False).eval()  # BatchNorm would see other batches
    batch = torch.rand(4, 3, 32, 32), torch.tensor([0, 2, 1, 6]), torch.tensor([1, 3, 0, -1])
    wrapped = context.wrap_ddp(model) if context.world_size > 1 else model
    compute_gradients(model, wrapped, OEBSLoss(mode), *map(context.shard_batch, batch))
    return torch.cat([parameter.grad.ravel() for parameter in model.parameters()])


cases = [*itertools.product(RECIPES.values(), ("logit", "row"))]
single_process = [compute_step_gradients(*case, DistributedContext()) for case in cases]
with init_distributed(torch.device("cpu")) as context:
    assert context.world_size == 2
    for case, expected in zip(cases, single_process, strict=True):
        error = (compute_step_gradients(*case, context) - expected).abs().max() / expected.abs().max()
        if context.is_main_process:
            print(float(error))
