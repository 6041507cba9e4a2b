"""Images per second for the whole ResNet-18 at 128×128, beside a plain PyTorch loop, on the GPU if there is one."""

import json
import os
import statistics
import time

import timm
import torch
from torchvision import datasets, transforms

import periprep
from benchmarks.harness import MUCT, WORK_DIRECTORY, create_symlink_directory, reset_directory
from periprep.enums import Precision
from periprep.models.devices import select_precision

BATCH, ROUNDS = 64, 3
DEVICE, IMAGE_COUNT, EPOCHS = ("cuda", None, 4) if torch.cuda.is_available() else ("cpu", 450, 2)


def measure_baseline_throughput(directory):
    augment = [transforms.RandomAffine(10, (0.05, 0.05), (0.9, 1.1)), transforms.ColorJitter(0.2, 0.2)]
    scale = [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    images = datasets.ImageFolder(directory, transforms.Compose([*augment, *scale]))
    loader = torch.utils.data.DataLoader(
        images,
        BATCH,
        shuffle=True,
        drop_last=True,
        num_workers=os.cpu_count() - 1,
        persistent_workers=True,
        pin_memory=DEVICE == "cuda",
    )
    network = timm.create_model("resnet18", pretrained=True, num_classes=len(images.classes)).to(DEVICE)
    optimizer = torch.optim.AdamW(network.parameters())
    for _ in range(EPOCHS):
        start_time = time.perf_counter()
        for batch, classes in loader:
            optimizer.zero_grad()
            logits = network(batch.to(DEVICE, non_blocking=True))
            loss = torch.nn.functional.cross_entropy(logits, classes.to(DEVICE, non_blocking=True))
            loss.backward()
            optimizer.step()
        loss.item()  # waits for the device
    return len(loader) * BATCH / (time.perf_counter() - start_time)


def measure_periprep_throughput(manifest, precision):
    options = {"recipe": "paper", "epochs": EPOCHS, "batch_size": BATCH, "precision": precision, "device": DEVICE}
    run = periprep.train(manifest, output=reset_directory("speed-run"), **options)
    return json.loads((run.folder / "history.json").read_text())[-1]["images_per_second"]


def main():
    manifest = WORK_DIRECTORY / "speed.parquet"
    periprep.crop(
        create_symlink_directory("speed-raw", sorted(MUCT.glob("*/*.jpg"))[:IMAGE_COUNT]),
        reset_directory("speed-out"),
        size=128,
    )
    periprep.split(
        WORK_DIRECTORY / "speed-out", output=manifest, imagefolder=reset_directory("speed-images"), overwrite=True
    )
    precisions = dict.fromkeys([Precision.FP32, select_precision(Precision.AUTO, torch.device(DEVICE))])
    rounds = [
        (
            measure_baseline_throughput(WORK_DIRECTORY / "speed-images" / "train"),
            *(measure_periprep_throughput(manifest, item) for item in precisions),
        )
        for _ in range(ROUNDS)
    ]
    unmodified, *actual = map(statistics.median, zip(*rounds, strict=True))
    print(f"Images a second on {DEVICE} in epoch {EPOCHS}: plain loop {unmodified:.0f}")
    for precision, speed in zip(precisions, actual, strict=True):
        print(f"periprep in {precision}: {speed:.0f}, {speed / unmodified:.2f}×", flush=True)
