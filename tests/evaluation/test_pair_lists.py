"""`evaluate --pair-list`, against an independent implementation of LFW's protocol."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import periprep


def compute_reference_accuracies(scores, is_genuine, folds):
    accuracies = []
    for fold in np.unique(folds):
        others, held_out = folds != fold, folds == fold
        candidates = np.unique(scores[others & np.isfinite(scores)])
        correct_counts = [((scores[others] >= candidate) == is_genuine[others]).sum() for candidate in candidates]
        threshold = candidates[np.argmax(correct_counts)]
        accuracies.append(((scores[held_out] >= threshold) == is_genuine[held_out]).mean())
    return accuracies


def test_lfw_accuracy_matches_independent_implementation(data, tmp_path):
    rng, paths = np.random.default_rng(0), sorted((data / "lfw" / "photos").glob("*/*.jpg"))
    centers = {path.parent.name: rng.normal(size=16) for path in paths}
    vectors = {
        path.stem: centers[path.parent.name] + 1.5 * rng.normal(size=16) for path in paths if rng.random() > 0.05
    }
    labels = pd.DataFrame(
        [(f"{path.parent.name}/{path.name}", path.parent.name) for path in paths], columns=["file", "user"]
    )
    labels.to_csv(tmp_path / "labels.csv", index=False)
    rows = [(file, 1e3 * vectors[Path(file).stem]) for file in labels.file if Path(file).stem in vectors]
    pd.DataFrame(rows, columns=["source", "embedding"]).to_parquet(tmp_path / "e.parquet")
    lines = (data / "lfw" / "pairs.txt").read_text().splitlines()[1:]
    (tmp_path / "headless.txt").write_text("\n".join(lines))
    scores = []
    for cells in map(str.split, lines):
        a, b = (
            vectors.get(f"{name}_{int(n):04}")
            for name, n in (cells[:2], (cells[-2 if len(cells) == 4 else 0], cells[-1]))
        )
        scores.append(-np.inf if a is None or b is None else a @ b / np.linalg.norm(a) / np.linalg.norm(b))
    scores, is_genuine = np.array(scores), np.array([len(line.split()) == 3 for line in lines])
    expected = compute_reference_accuracies(scores, is_genuine, np.arange(4200) // 600)

    for path in (data / "lfw" / "pairs.txt", tmp_path / "headless.txt"):
        metrics = periprep.evaluate(
            tmp_path / "e.parquet", tmp_path / "labels.csv", pair_list=path, output=tmp_path / "r"
        ).metrics
        rates = metrics["pair_list"]
        assert [rates["accuracy"], rates["accuracy_std"]] == pytest.approx(
            [np.mean(expected), np.std(expected, ddof=1)], abs=1e-12
        )
        assert (rates["pair_count"], rates["failed_pair_count"]) == (4200, np.isinf(scores).sum())
    assert rates["eer"] == pytest.approx(periprep.eer(scores.clip(-9)[is_genuine], scores.clip(-9)[~is_genuine]))
    assert rates["accuracy_ci95"][0] < rates["accuracy"] < rates["accuracy_ci95"][1]
    point = metrics["operating_point"]
    assert point["frr"] == pytest.approx((scores[is_genuine].round(6) < point["threshold"]).mean())
    assert point["fnmr"] < point["frr"]
    assert list(metrics["acquisition"]["failures_by_cause"]) == ["no_embedding"]


PAIRS = [(s, 1, t, n) for s in range(12) for t, n in ((s, 2), (s, 4), ((s + 1) % 12, 2), ((s + 5) % 12, 3))]


def format_pairs(template, header="", pairs=PAIRS):
    return header + "".join(
        template.format(
            a=f"s{s:02}_{m:04}", b=f"s{t:02}_{n:04}", s=f"s{s:02}", t=f"s{t:02}", m=m, n=n, fold=s % 2, same=int(s == t)
        )
        for s, m, t, n in pairs
    )


def evaluate_text(text, encoding="utf-8", model="eyes.parquet", **options):
    Path("pairs.txt").write_text(text, encoding, newline="")
    return periprep.evaluate(model, "labels.csv", pair_list="pairs.txt", **options).metrics


@pytest.mark.parametrize(
    ("template", "header", "encoding"),
    [
        ("{s}/{a}.jpg {t}/{b}.jpg\n", "", "utf-8"),
        ("{a};{b}\r\n;\r\n", "My pairs;\r\nImage 1;Image 2\r\n", "utf-8-sig"),
        ("C:\\data\\{s}\\{a}.JPG\tC:\\data\\{t}\\{b}.JPG\t{same}\n", "", "utf-16"),
        ('"{a}.jpg", "{b}.jpg",{same},x\n', "file1,file2,Is same,note\n", "utf-8"),
        ("{s},{m}.0,{t},{n}\n", "name,imagenum1,imagenum2,\n", "utf-8"),
        ("{s}  {m}\t{t} {n}\n", "", "utf-8"),
    ],
)
def test_pair_list_spellings_give_equal_results(template, header, encoding, eyes):
    expected = evaluate_text(format_pairs("{s}/{a}.jpg,{t}/{b}.jpg\n"))
    assert evaluate_text(format_pairs(template, header), encoding) == expected
    assert (expected["pair_list"]["pair_count"], expected["pair_list"]["failed_pair_count"]) == (48, 2)


@pytest.mark.parametrize(("template", "header"), [("{a},{b},{fold}\n", ""), ("{fold},{a},{b}\n", "Fold,a,b\n")])
def test_fold_column_determines_thresholds(template, header, eyes):
    fused = eyes.groupby("source").embedding.apply(np.hstack)
    images = [[fused.get(f"s{s:02}/s{s:02}_{n:04}.jpg") for s, n in (pair[:2], pair[2:])] for pair in PAIRS]
    scores = np.array([-np.inf if b is None else a @ b / 2 for a, b in images])
    first, _, second, _ = np.array(PAIRS).T
    rates = evaluate_text(format_pairs(template, header))["pair_list"]
    assert rates["fold_accuracies"] == pytest.approx(compute_reference_accuracies(scores, first == second, first % 2))
    from_scores = evaluate_text(format_pairs(template, header), model=np.where(np.isinf(scores), np.nan, 50 * scores))
    assert from_scores["pair_list"]["accuracy"] == rates["accuracy"]
    assert from_scores["acquisition"] is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_pairs("{a},{b}\n") + "s01_0001,s99_0001\n", "does not have, first in row 49: s99_0001"),
        ("s01_0001,s99_0001\n" + format_pairs("{a},{b}\n"), "row 1"),
        (format_pairs("{s} {m} {t} {n}\n") + "s01 1 9\n", "s01_0009"),
        (format_pairs("{s} {m} {t} {n}\n") + "s01 1\n", "row 49 must be"),
        (format_pairs("{s} {m} {t} {n}\n", "10 300\n"), "declares 10 folds"),
        (format_pairs("{a},{b},{same}\n") + "s01_0001,s02_0001,1\n", "contradicts .* row 49"),
        (format_pairs("{a},{b},{fold}\n") + "s01_0001,s02_0001,\n", "row 49 has an empty cell"),
        (format_pairs("{a},{b},{fold}\n") + "s01_0001,s02_0001,n/a\n", "row 49: the fold 'n/a'"),
        ("s01_0001,s01_0002\n", "no impostor pair"),
        ("", "lists no pair"),
    ],
)
def test_invalid_pair_list_names_cause(text, message, eyes):
    with pytest.raises(periprep.InputError, match=message):
        evaluate_text(text)


def test_eyes_of_different_sides_are_failed_pair(eyes):
    is_dropped = eyes.source.str.contains("s05_0001") & (eyes.side == "L") | eyes.source.str.contains("s05_0002") & (
        eyes.side == "R"
    )
    eyes[~is_dropped].to_parquet("eyes.parquet")
    metrics = evaluate_text(format_pairs("{a},{b}\n"), by="mask")
    assert (metrics["pair_list"]["failed_pair_count"], metrics["acquisition"]["failed_image_count"]) == (3, 2)
    unmasked = metrics["groups"]["No"]
    assert [
        (rates["genuine_pairs"], rates["failed_pair_count"]) for rates in (unmasked, unmasked["across"]["yes"])
    ] == [(12, 1), (12, 2)]


def test_stored_embeddings_do_not_import_torch(eyes):
    Path("pairs.txt").write_text(format_pairs("{a},{b}\n"))
    call = "periprep.evaluate('eyes.parquet', 'labels.csv', pair_list='pairs.txt')"
    subprocess.run(
        [sys.executable, "-c", f"import sys, periprep; {call}; assert 'torch' not in sys.modules"], check=True
    )


def test_score_arrays_give_rates_and_intervals(tmp_path):
    rng = np.random.default_rng(0)
    genuine, impostor, subjects = rng.normal(700, 100, 200), rng.normal(400, 100, 300), np.arange(300) % 40
    metrics = periprep.evaluate_scores(genuine, impostor, output=tmp_path / "plain").metrics
    assert (metrics["pair_list"]["eer"], metrics["pair_list"]["eer_ci95"]) == (periprep.eer(genuine, impostor), None)
    options = {"genuine_subjects": subjects[:200], "impostor_subjects": np.column_stack([subjects, subjects + 1])}
    low, high = periprep.evaluate_scores(genuine, impostor, output=tmp_path / "a", **options).metrics["pair_list"][
        "eer_ci95"
    ]
    assert low < 0.0668 < high  # the population's EER
    with pytest.raises(periprep.InputError, match="Choose another --output"):
        periprep.evaluate_scores(genuine + 1, impostor, output=tmp_path / "a", **options)
