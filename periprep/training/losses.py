"""Opposite Eye Backpropagation Suppression, in both interpretations of the paper."""

from collections.abc import Iterable

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from periprep.enums import OebsMode


class OEBSLoss(nn.Module):
    """Cross-entropy without the gradient that separates a sample from the same subject's opposite eye.

    `logit` blocks the gradient through the opposite class's logit. `row` is standard cross-entropy, and requires a
    call to `suppress_rows` between `backward` and the optimizer step. `off` is standard cross-entropy.
    """

    def __init__(self, mode: OebsMode | str = OebsMode.LOGIT) -> None:
        super().__init__()
        self.mode = OebsMode(mode)

    def forward(self, logits: Tensor, classes: Tensor, opposite_classes: Tensor) -> Tensor:
        """`logits` is batch × classes, or batch × classes × parts. An opposite class of -1 means none."""
        part_shape = logits.shape[2:]
        if self.mode is OebsMode.LOGIT:
            is_opposite = opposite_classes[:, None] == torch.arange(logits.shape[1], device=logits.device)
            logits = torch.where(is_opposite.view(*is_opposite.shape, *[1] * len(part_shape)), logits.detach(), logits)
        return functional.cross_entropy(logits, classes.view(-1, *[1] * len(part_shape)).expand(-1, *part_shape))

    def suppress_rows(self, classifier_parameters: Iterable[Tensor], opposite_classes: Tensor) -> None:
        """Zero the gradient rows of the opposite classes; under DistributedDataParallel, those of all processes."""
        if self.mode is not OebsMode.ROW:
            return
        for gradient in (parameter.grad for parameter in classifier_parameters if parameter.grad is not None):
            row_mask = torch.zeros(len(gradient), device=gradient.device)
            row_mask[opposite_classes[opposite_classes >= 0]] = 1
            if distributed.is_available() and distributed.is_initialized():
                distributed.all_reduce(row_mask)
            gradient[row_mask > 0] = 0
