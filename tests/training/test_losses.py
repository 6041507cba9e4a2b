"""The gradients of OEBS."""

import subprocess
import sys

import pytest
import torch
from torch.nn import functional

import periprep
from tests.support import ROOT

# Both eyes of one subject (0 and 1), one eye of another (2), and a subject with one eye only (4).
CLASSES, OPPOSITES = torch.tensor([0, 1, 2, 4]), torch.tensor([1, 0, 3, -1])


def compute_step_gradients(mode):
    torch.manual_seed(0)
    classifier = torch.nn.Linear(6, 5)
    logits = classifier(torch.randn(4, 6))
    logits.retain_grad()
    if mode is None:
        (loss := functional.cross_entropy(logits, CLASSES)).backward()
    else:
        criterion = periprep.OEBSLoss(mode)
        (loss := criterion(logits, CLASSES, OPPOSITES)).backward()
        criterion.suppress_rows(classifier.parameters(), OPPOSITES)
    return loss.detach(), logits.grad, classifier.weight.grad, classifier.bias.grad


def test_off_mode_equals_cross_entropy():
    assert all(map(torch.equal, compute_step_gradients("off"), compute_step_gradients(None), strict=True))


def test_logit_mode_zeroes_only_opposite_logits():
    (loss, actual, *_), (reference_loss, expected, *_) = compute_step_gradients("logit"), compute_step_gradients(None)
    assert expected.all()
    expected[[0, 1, 2], [1, 0, 3]] = 0
    assert torch.equal(actual, expected)
    assert loss == reference_loss


def test_row_mode_zeroes_only_opposite_rows():
    expected = compute_step_gradients(None)
    for parameter in expected[2:]:
        assert parameter.all()
        parameter[[0, 1, 3]] = 0
    assert all(map(torch.equal, compute_step_gradients("row"), expected, strict=True))


def test_logit_mode_applies_to_every_part():
    logits = torch.randn(4, 5, 3, requires_grad=True)
    periprep.OEBSLoss()(logits, CLASSES, OPPOSITES).backward()
    assert (logits.grad == 0).nonzero().tolist() == [
        [*index, part] for index in ((0, 1), (1, 0), (2, 3)) for part in range(3)
    ]


def test_distributed_gradients_match_single_process():
    launch = ["torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    process = subprocess.run(
        [sys.executable, "-m", *launch, "-m", "tests.training.distributed_step"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    assert [float(error) for error in process.stdout.split()] == pytest.approx([0] * 4, abs=1e-4)
