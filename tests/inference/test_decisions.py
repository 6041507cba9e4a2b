"""`verify`, `identify`, `embed` and `export` with a trained run."""

import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

import periprep
from periprep.calibration.operating_points import get_threshold_at_fmr
from periprep.formats.run_directory import open_run
from periprep.formats.threshold_file import ThresholdTable
from tests.support import copy_subjects, read_dataframe, read_rgb, run_cli, write_file


def test_unseen_genuine_pairs_match_and_impostors_do_not(verifier, unseen_pairs):
    assert np.mean([verifier.verify(*image_paths).match for image_paths in unseen_pairs]) >= 0.8
    assert not any(
        verifier.verify(unseen_pairs[index][0], unseen_pairs[index - 1][1]) for index in range(len(unseen_pairs))
    )


def test_calibrated_fmr_holds_on_unseen_subjects(calibrated_run, muct, tmp_path):
    periprep.crop(copy_subjects(muct, tmp_path / "raw", slice(160, 207), 5), tmp_path / "out")
    rates = periprep.evaluate(calibrated_run, tmp_path / "out", output=tmp_path / "e").metrics["at_threshold"]
    assert (rates["target_fmr"], rates["calibration_pictures"]) == (0.001, 0)
    assert rates["fmr"] <= 0.003
    assert rates["fnmr"] <= 0.4


def test_verify_and_evaluate_scores_agree(calibrated_run, verifier, unseen_pairs, tmp_path):
    for image_path in (*unseen_pairs[0], unseen_pairs[1][0]):
        write_file(tmp_path / "raw" / image_path.parent.name / image_path.name, image_path)
    periprep.crop(tmp_path / "raw", tmp_path / "out")
    metrics = periprep.evaluate(calibrated_run, tmp_path / "out", output=tmp_path / "e", scores="pyeer").metrics
    decision = verifier.verify(*unseen_pairs[0])
    assert list(decision.eye_scores.values()) == pytest.approx(np.loadtxt(tmp_path / "e" / "genuine.txt"), abs=1e-5)
    # With one genuine pair above all impostors, the EER's threshold is that pair's score.
    assert decision.score == pytest.approx(metrics["counts_fused"]["at_eer"]["threshold"], abs=1e-5)


def test_mirrored_near_eye_replaces_far_eye_at_high_yaw(calibrated_run, verifier, london, tmp_path):
    left, right = (min(london.glob(f"neutral_{side}_3quarter/*")) for side in ("left", "right"))
    decision = verifier.verify(left, right)
    assert decision.score > max(decision.eye_scores.values())
    periprep.embed(
        calibrated_run, write_file(tmp_path / "raw" / "p" / "a.jpg", left).parents[1], output=tmp_path / "e.parquet"
    )
    stored = pd.read_parquet(tmp_path / "e.parquet")
    assert list(stored.stand_in.notna()) == [stored.yaw[0] > 30, stored.yaw[0] < -30] != [False, False]
    [best] = periprep.identify(calibrated_run, tmp_path / "e.parquet", right).candidates
    assert best.score == pytest.approx(decision.score, abs=1e-5)
    write_file(tmp_path / "raw" / "p" / "b.jpg", right)
    write_file(tmp_path / "raw" / "q" / "c.jpg", max(london.glob("neutral_front/*")))
    periprep.crop(tmp_path / "raw", tmp_path / "out")
    counts = periprep.evaluate(calibrated_run, tmp_path / "out", output=tmp_path / "e").metrics["counts_fused"]
    assert counts["at_eer"]["threshold"] == pytest.approx(decision.score, abs=1e-5)


def test_paths_images_and_arrays_agree(verifier, unseen_pairs):
    first, second = unseen_pairs[0]
    scores = [verifier.verify(image, second).score for image in (first, str(first), Image.open(first), read_rgb(first))]
    assert scores == pytest.approx([scores[0]] * 4, abs=0.005)
    with pytest.raises(periprep.InputError, match="RGB last"):
        verifier.verify(read_rgb(first).transpose(2, 0, 1), second)


def test_single_usable_eye_uses_one_eye_threshold(verifier, calibrated_run, face_rgb, image_path):
    decision, stored = (
        verifier.verify(face_rgb[:, :322], image_path),
        json.loads((calibrated_run / "thresholds.json").read_text())["one_eye"],
    )
    assert list(decision.eye_scores) == ["L"]
    assert decision.threshold == stored["thresholds"][stored["fmrs"].index(0.001)]
    assert "one-eye threshold" in str(decision)


def test_unsupported_fmr_reports_required_subject_count(calibrated_run):
    with pytest.raises(periprep.InputError, match=r"requires about \d+ subjects"):
        periprep.Verifier(calibrated_run, fmr=1e-5)
    table = ThresholdTable(20, 19_000, fmrs=[0.01, 0.002], thresholds=[0.2, 0.3], impostor_mean=0)
    assert [get_threshold_at_fmr(table, fmr).fmr for fmr in (None, 0.005, 0.5)] == [0.002, 0.002, 0.01]
    with pytest.raises(periprep.InputError, match="about 25 subjects"):
        get_threshold_at_fmr(table, 0.001)


def test_identify_accepts_every_gallery_type(calibrated_run, verifier, unseen_pairs, tmp_path):
    for enrolled, _ in unseen_pairs[:12]:
        write_file(tmp_path / "gallery" / enrolled.parent.name / enrolled.name, enrolled)
    write_file(tmp_path / "gallery" / "414" / "broken.jpg", b"")
    periprep.crop(tmp_path / "gallery", tmp_path / "out")
    assert periprep.embed(calibrated_run, tmp_path / "gallery", output=tmp_path / "e.parquet").statuses == {
        "ok": 24,
        "unreadable": 2,
    }
    assert list(pd.read_parquet(tmp_path / "e.parquet").embedding.isna()) == list(
        read_dataframe(tmp_path / "out").status != "ok"
    )
    expected = verifier.verify(*unseen_pairs[3])
    for gallery in ("gallery", "out", "e.parquet"):
        identifier = periprep.Identifier(calibrated_run, tmp_path / gallery)
        best = identifier.identify(unseen_pairs[3][1]).candidates[0]
        assert (best.user_id, best.score) == (unseen_pairs[3][1].parent.name, pytest.approx(expected.score, abs=1e-5))
        assert best.threshold > expected.threshold
    assert identifier.identify(unseen_pairs[3][0]).user_id == best.user_id
    assert {identifier.identify(image_path).user_id for _, image_path in unseen_pairs[12:]} == {None}


def test_embeddings_of_another_run_are_rejected(calibrated_run, demo, image_path, tmp_path):
    periprep.embed(demo / "runs" / "demo", image_path, output=tmp_path / "e.parquet")
    with pytest.raises(periprep.InputError, match="another run"):
        periprep.identify(calibrated_run, tmp_path / "e.parquet", image_path)


def test_export_reproduces_decision_without_pytorch(calibrated_run, verifier, unseen_pairs, tmp_path):
    directory = shutil.copytree(calibrated_run, tmp_path / "run")
    periprep.export(directory)
    metadata, session = (
        json.loads((directory / "model.json").read_text()),
        onnxruntime.InferenceSession(directory / "model.onnx"),
    )
    for number, image_path in enumerate(unseen_pairs[0]):
        write_file(tmp_path / "raw" / "p" / f"{number}.jpg", image_path)
    periprep.crop(
        tmp_path / "raw", tmp_path / "out", roi=metadata["region"], size=metadata["size"], flip=metadata["flip"]
    )
    table, fusion = read_dataframe(tmp_path / "out"), metadata["fusion"]
    crops = np.array([read_rgb(tmp_path / "out" / name) for name in table.crop], np.float32).transpose(0, 3, 1, 2)
    [embeddings] = session.run(None, {metadata["input"]["name"]: crops / metadata["scaling"]["divide_by"]})
    periprep.embed(calibrated_run, tmp_path / "out", output=tmp_path / "e.parquet")
    assert embeddings == pytest.approx(np.stack(pd.read_parquet(tmp_path / "e.parquet").embedding), abs=1e-5)
    outward_yaw = table.yaw * table.side.map({"L": -1, "R": 1})
    weights = np.cos(np.radians(outward_yaw + fusion["outward_degrees"])).to_numpy() ** fusion["facing_power"]
    score = np.average((embeddings[:2] * embeddings[2:]).sum(axis=1), weights=weights[:2] * weights[2:])
    expected = verifier.verify(*unseen_pairs[0])
    assert (score, metadata["thresholds"]["two_eyes"]["value"]) == (
        pytest.approx(expected.score, abs=1e-5),
        expected.threshold,
    )

    stdout = json.loads(
        run_cli("verify", directory, *unseen_pairs[0], "--json", code=0 if expected.match else 1).stdout
    )
    assert [stdout[key] for key in ("match", "score", "threshold")] == pytest.approx(
        [expected.match, expected.score, expected.threshold], abs=1e-5
    )
    assert run_cli("verify", directory, unseen_pairs[0][0], unseen_pairs[0][0]).stdout.startswith("Match")
    assert run_cli("verify", directory, unseen_pairs[0][0], unseen_pairs[1][0], code=1).stdout.startswith("No match")
    blank = write_file(tmp_path / "blank.png", np.zeros((99, 99), np.uint8))
    assert "blank.png: no face was found" in run_cli("verify", directory, unseen_pairs[0][0], blank, code=2).stderr
    documents = json.loads(
        run_cli(
            "identify", directory, tmp_path / "raw", unseen_pairs[0][0], unseen_pairs[1][0], blank, "--json", code=2
        ).stdout
    )
    assert [(document["match"], document["user_id"]) for document in documents] == [
        (True, "p"),
        (False, None),
        (None, None),
    ]
    script = f"import periprep, sys; periprep.Verifier({str(directory)!r}); sys.exit('torch' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", script]) == 0


def test_pickled_weights_with_a_matching_checksum_are_not_executed(calibrated_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, payload = open_run(shutil.copytree(calibrated_run, tmp_path / "run")), b"cos\nmkdir\n(S'executed'\ntR."
    write_file(run.directory / "model.safetensors", payload)
    replace(run, model_id=hashlib.sha256(payload).hexdigest()).write_config()
    with pytest.raises(periprep.RunError, match=r"weights do not match|model.safetensors: "):
        periprep.embed(
            run.directory,
            write_file(tmp_path / "eye.png", np.full((64, 64), 128, np.uint8)),
            side="L",
            allow_region_mismatch=True,
        )
    assert not (tmp_path / "executed").exists()


def create_text_replacer(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "corrupt_file", "message"),
    [
        ("settings.json", lambda path: path.unlink(), "not a run"),
        ("settings.json", lambda path: path.write_text("[]"), "corrupt"),
        ("settings.json", create_text_replacer('"format_version": 2', '"format_version": 3'), "newer format"),
        ("settings.json", create_text_replacer('"flip": "v"', '"flip": "h"'), "was modified"),
        ("model.safetensors", lambda path: path.unlink(), "corrupt or incomplete"),
        (
            "model.safetensors",
            lambda path: path.write_bytes(b"cos\nmkdir\n(S'ran'\ntR."),
            "does not match its checksum",
        ),
        ("thresholds.json", lambda path: path.write_text("{}"), "corrupt"),
        ("thresholds.json", create_text_replacer('"model_id": "', '"model_id": "0'), "another run"),
        ("thresholds.json", create_text_replacer('"max_margin": 1', '"max_margin": 0'), "was modified"),
        ("thresholds.json", lambda path: path.unlink(), "thresholds.json does not exist: it was deleted"),
    ],
)
def test_corrupt_run_raises_run_error(name, corrupt_file, message, calibrated_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corrupt_file(shutil.copytree(calibrated_run, tmp_path / "run") / name)
    with pytest.raises(periprep.RunError, match=message):
        periprep.Verifier(tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
