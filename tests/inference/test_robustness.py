"""Decisions under masks, occlusion and another camera."""

import itertools

import numpy as np
import pandas as pd
import pytest

import periprep
from tests.degradations import DEGRADATIONS, draw_hand
from tests.perturbations import read_pupils
from tests.support import read_rgb, write_file


@pytest.fixture(scope="module")
def degrade_image(muct):
    pupils = read_pupils(muct.parent / "pupils.csv")
    return lambda path, degrade: degrade(read_rgb(path), pupils[path.relative_to(muct).as_posix()])


def evaluate_images(run, images, directory):
    for index, (subject, rgb) in enumerate(images):
        write_file(directory / "raw" / subject / f"{index}.bmp", rgb)
    periprep.crop(directory / "raw", directory / "out")
    return periprep.evaluate(run, directory / "out", output=directory / "result", pictures=False).metrics


def test_masked_subjects_match_only_themselves(calibrated_run, unseen_pairs, degrade_image, tmp_path):
    paths = itertools.chain(*unseen_pairs[:12])
    images = [(path.parent.name, degrade_image(path, DEGRADATIONS["mask_black"])) for path in paths]
    rates = evaluate_images(calibrated_run, images, tmp_path)["at_threshold"]
    assert rates["impostor_pairs"] > 200
    assert (rates["fmr"] <= 0.01, rates["fnmr"] <= 0.35, rates["no_decision_rate"] <= 0.1) == (True, True, True), rates


def test_evaluate_applies_the_rules_of_verify(calibrated_run, verifier, unseen_pairs, degrade_image, tmp_path):
    def cover_left_eye(rgb, eyes_xy):
        return draw_hand(rgb, eyes_xy, eye_count=1)

    degradations = [cover_left_eye, DEGRADATIONS["blur_heavy"], DEGRADATIONS["gray"]]
    images = [(first.parent.name, read_rgb(first)) for first, _ in unseen_pairs[:3]]
    images += [
        (path.parent.name, degrade_image(path, degrade))
        for (_, path), degrade in zip(unseen_pairs, degradations, strict=False)
    ]
    metrics, outcomes = evaluate_images(calibrated_run, images, tmp_path), []
    for (first_subject, first), (second_subject, second) in itertools.combinations(images, 2):
        try:
            outcomes.append((first_subject == second_subject, verifier.verify(first, second).match))
        except periprep.NoDecisionError:
            outcomes.append((first_subject == second_subject, None))
    rates, undecided_count = metrics["at_threshold"], sum(match is None for _, match in outcomes)
    assert rates["no_decision_rate"] * 15 == pytest.approx(undecided_count) == 5
    assert rates["false_non_matches"] == 3 - outcomes.count((True, True))
    assert rates["false_matches"] == outcomes.count((False, True))
    assert metrics["counts_same_side"]["genuine_pairs"] >= 5  # the blurred eyes still count in the EER


def test_unusable_eye_is_named_by_every_command(calibrated_run, verifier, unseen_pairs, degrade_image, tmp_path):
    reference, probe = unseen_pairs[0]
    blurred = write_file(tmp_path / "raw" / "a" / "blurred.bmp", degrade_image(probe, DEGRADATIONS["blur_heavy"]))
    with pytest.raises(periprep.NoDecisionError, match=r"blurred.bmp: L eye: .* blur; R eye: .* blur"):
        verifier.verify(reference, blurred)
    write_file(tmp_path / "raw" / "a" / "sharp.jpg", reference)
    rows = pd.read_parquet(periprep.embed(calibrated_run, tmp_path / "raw", output=tmp_path / "e.parquet").path)
    assert list(rows.status) == ["unusable"] * 2 + ["ok"] * 2
    assert list(rows.embedding.isna()) == list(rows.detail.str.contains("blur", na=False)) == [True, True, False, False]
    with pytest.raises(periprep.NoDecisionError, match="blur"):
        periprep.identify(calibrated_run, tmp_path / "e.parquet", blurred)
    decision = verifier.verify(reference, degrade_image(probe, lambda rgb, xy: draw_hand(rgb, xy, eye_count=1)))
    assert list(decision.eye_scores) == ["R"]
    assert "L eye: unusable because of occlusion" in decision.note


def test_stated_fmr_holds_on_another_camera(calibrated_run, verifier, london, tmp_path):
    periprep.crop(london / "neutral_front", tmp_path / "out", pattern="{user}_*")
    rates = periprep.evaluate(calibrated_run, tmp_path / "out", output=tmp_path / "e", pictures=False).metrics[
        "at_threshold"
    ]
    assert rates["fmr"] <= 3 * rates["target_fmr"]
    assert "periprep calibrate" in verifier.verify(*sorted((london / "neutral_front").iterdir())[:2]).note


def test_gallery_of_similar_subjects_raises_the_threshold(calibrated_run, image_path, tmp_path):
    eyes = pd.read_parquet(periprep.embed(calibrated_run, image_path, output=tmp_path / "probe.parquet").path)
    rows, rng = pd.concat([eyes] * 20, ignore_index=True), np.random.default_rng(0)
    rows["user_id"] = rows["source"] = rows["capture_id"] = (rows.index // 2).astype(str)
    noise = rng.standard_normal((40, len(eyes.embedding[0]))) / len(eyes.embedding[0]) ** 0.5
    thresholds = []
    for similarity in (0, 1):
        rows.assign(embedding=list(similarity * np.stack(rows.embedding) + 0.2 * noise)).to_parquet(
            tmp_path / "g.parquet"
        )
        thresholds.append(periprep.identify(calibrated_run, tmp_path / "g.parquet", image_path).candidates[0].threshold)
    assert thresholds[1] > max(thresholds[0], min(vector @ vector for vector in eyes.embedding))


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_version_1_run_gives_no_decision_on_sunglasses(recipe, data):
    with pytest.raises(periprep.NoDecisionError, match="sunglasses"):
        periprep.verify(data / "format-v1" / "runs" / recipe, *sorted((data / "faults" / "sunglasses").iterdir()))
