"""All pairs of embeddings from elsewhere: scales, failures, groups and open-set identification, against brute force."""

from itertools import combinations

import numpy as np
import pytest

import periprep


def list_fused_pairs(eyes):
    images = eyes.groupby(["source", "user", "mask"]).embedding.apply(np.hstack).reset_index().itertuples()
    return [(a, b, round(a.embedding @ b.embedding / 2, 6)) for a, b in combinations(images, 2)]


def test_rates_ignore_scale_order_and_path_style(eyes):
    expected = periprep.evaluate("eyes.parquet", "labels.csv").metrics
    pairs = list_fused_pairs(eyes)
    scores = [[score for a, b, score in pairs if (a.user == b.user) == is_genuine] for is_genuine in (True, False)]
    assert expected["eer_fused"] == pytest.approx(periprep.eer(*scores))
    changed = eyes.assign(
        embedding=eyes.embedding * 10.0 ** np.linspace(-200, 200, len(eyes)),
        source="/data/" + eyes.source,
        side=eyes.side.map({"L": "Left", "R": "right "}),
    )
    changed.loc[len(changed)] = ["/data/s00/s00_0004.jpg", "s00", "yes", "left", np.full(8, np.nan)]
    changed[["embedding", "side", "source"]][::-1].to_parquet("changed.parquet")
    metrics = periprep.evaluate("changed.parquet", "labels.csv").metrics
    keys = ["eer", "eer_same_side", "eer_fused", "rank1"]
    assert [metrics[key] for key in keys] == [expected[key] for key in keys]
    assert (metrics["acquisition"]["image_count"], metrics["acquisition"]["fta_rate"]) == (48, 2 / 48)
    point = metrics["operating_point"]
    assert (point["far"], point["frr"]) == pytest.approx((point["fmr"] * 46 / 48, 1 - (1 - point["fnmr"]) * 46 / 48))
    assert (metrics["model"]["training_set"], metrics["protocol"]["test_people_seen_in_training"]) == (
        "not checked",
        None,
    )


def test_whole_image_embeddings_have_no_same_side_rate(eyes):
    eyes.groupby("source").embedding.apply(np.hstack).reset_index().to_parquet("whole.parquet")
    whole, by_eye = (periprep.evaluate(name) for name in ("whole.parquet", "eyes.parquet"))
    assert whole.metrics["eer"] == whole.metrics["eer_fused"] == by_eye.metrics["eer_fused"]
    assert whole.metrics["eer_same_side"] is None
    assert periprep.compare(whole.folder, by_eye.folder).rows[1]["eer_fused_difference_mean"] == 0


@pytest.mark.parametrize("enrolled", [False, True])
def test_groups_match_brute_force_at_one_threshold(enrolled, eyes):
    pairs = list_fused_pairs(eyes)
    eyes["session"] = np.where(eyes.source.str.contains("_000[13]"), "1", "2") if enrolled else None
    eyes.loc[::8, "mask"] = eyes.loc[1::8, "mask"] = eyes.loc[::8, "mask"].str.upper().repeat(2).iloc[::2]
    eyes["mask"] = eyes.groupby("source")["mask"].transform("first")
    eyes.rename(columns={"user": "user_id"}).to_parquet("all.parquet")
    metrics = periprep.evaluate(
        "all.parquet", by="Mask", threshold=0.3, enrol_session="1" if enrolled else None
    ).metrics
    pairs = [(a, b, score) for a, b, score in pairs if not enrolled or int(a.source[-5]) % 2 != int(b.source[-5]) % 2]
    unmasked, masked = metrics["groups"].values()
    for rates, expected_masks in (
        (unmasked, [{"No"}]),
        (masked, [{"yes"}]),
        (masked["across"]["NO"], [{"No", "yes"}]),
        (masked["any"], [{"yes"}, {"No", "yes"}]),
    ):
        selected = [(a.user == b.user, score) for a, b, score in pairs if {a.mask, b.mask} in expected_masks]
        genuine, impostor = (np.array([s for is_same, s in selected if is_same == kind]) for kind in (True, False))
        expected = [len(genuine), periprep.eer(genuine, impostor), (impostor >= 0.3).mean(), (genuine < 0.3).mean()]
        assert [rates[key] for key in ("genuine_pairs", "eer", "fmr", "fnmr")] == pytest.approx(expected)
        assert rates["fmr_ci95"][0] < rates["fmr"] < rates["fmr_ci95"][1] < rates["fmr"] + 0.2


def test_group_failure_rates_count_images_without_embeddings(eyes):
    groups = periprep.evaluate("eyes.parquet", "labels.csv", by="mask").metrics["groups"]
    assert {name: group["acquisition"]["fta_rate"] for name, group in groups.items()} == {"No": 0, "yes": 2 / 24}


def test_open_set_rates_match_brute_force(eyes):
    open_set = periprep.evaluate("eyes.parquet", "labels.csv").metrics["open_set"]
    images = eyes.groupby("source").embedding.apply(np.hstack)
    scores = np.stack(images) @ np.stack(images[images.index.str.contains("_0001")]).T / 2
    is_mated = images.index.str[1:3].astype(int).to_numpy()[:, None] == np.arange(12)
    mated, best_other = scores[is_mated], np.where(is_mated, -1, scores).max(axis=1)
    rates = open_set["at_fpir"]["0.1"]
    is_missed = ((mated < rates["threshold"] - 1e-6) | (mated <= best_other))[~images.index.str.contains("_0001")]
    assert (open_set["gallery_size"], rates["fnir"]) == (12, pytest.approx(is_missed.mean()))
    assert rates["fpir"] == (best_other >= rates["threshold"] - 1e-6).mean() <= 0.1
    assert open_set["at_fpir"]["0.01"] is None


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda eyes: eyes.iloc[[0, 0, 1]], {}, "several embeddings for s00"),
        (lambda eyes: eyes.assign(embedding=[np.ones(2 + i % 2) for i in range(len(eyes))]), {}, "lengths"),
        (lambda eyes: eyes.assign(side="both"), {}, "must be L, R"),
        (lambda eyes: eyes.assign(embedding="[1, 2]"), {}, "lists of numbers"),
        (lambda eyes: eyes.assign(source=eyes.source + ".npy.x"), {}, "no embedding for an image of"),
        (lambda eyes: eyes.drop(columns="source"), {}, "must have the columns"),
        (lambda eyes: eyes, {"by": "age"}, "it has session, mask"),
        (lambda eyes: eyes, {"by": "source"}, "the limit is 32"),
        (lambda eyes: eyes, {"by": "side"}, "differs between the eyes"),
        (lambda eyes: eyes, {"mean": 3}, "do not apply to stored embeddings"),
    ],
)
def test_invalid_embeddings_name_cause(change, options, message, eyes):
    change(eyes).to_parquet("changed.parquet")
    with pytest.raises(periprep.InputError, match=message):
        periprep.evaluate("changed.parquet", "labels.csv", **options)
