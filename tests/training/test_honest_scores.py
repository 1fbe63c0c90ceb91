"""A validation score must hold for new rows."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nntrain
from nntrain.config import Document
from nntrain.data.copies import find_copies, joined, row_hashes
from nntrain.data.dataset import Dataset
from nntrain.training import start_run
from support import blobs, experiment_of, fit


def noise(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd")).assign(
        y=rng.integers(2, size=rows)
    )


def validation(table, ignore=None, **settings):
    settings = [(key.replace("__", "."), value) for key, value in settings.items()]
    return start_run(Document.of(table, settings, "y", ignore), save=False).validation


@given(st.integers(0, 99), st.sampled_from(["uint8", "float32", "float64"]), st.integers(1, 9))
def test_hashes_are_equal_just_for_equal_rows(seed, dtype, width):
    x = np.random.default_rng(seed).integers(3, size=(300, width)).astype(dtype)
    hashes = row_hashes(x)
    np.testing.assert_array_equal(hashes[:, None] == hashes, (x[:, None] == x).all(axis=2))


@pytest.mark.parametrize("folds", [1, 4])
def test_copies_share_a_fold_and_an_inner_fold(folds, caplog):
    table = noise(60).iloc[np.arange(200) % 60]
    experiment = experiment_of(table, {"target": "y"}, {"folds": folds})
    assert "140 of its 200 rows are copies" in caplog.text
    for fold in experiment.folds:
        assert not set(fold.train % 60) & set(fold.validation % 60)
    inner = experiment.data.train.inner_folds
    np.testing.assert_array_equal(inner, inner[np.arange(200) % 60])


def test_copies_do_not_raise_the_score():
    table = pd.concat([noise(200)] * 4)
    assert validation(table)["roc_auc"] < 0.6
    assert validation(table, data__keep_together=False)["roc_auc"] > 0.9


def test_images_that_are_copies_share_a_fold():
    x = np.random.default_rng(0).integers(256, size=(20, 8, 8), dtype=np.uint8).repeat(3, axis=0)
    (fold,) = experiment_of((x, np.arange(60) // 30), model=["flatten", "dense"]).folds
    assert not set(fold.train // 3) & set(fold.validation // 3)


def test_rows_that_are_equal_by_chance_are_not_copies():
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(500, 3)).astype(float)
    assert find_copies(Dataset(flags, flags.sum(axis=1) % 2)) is None
    products = rng.normal(size=(20, 4))[rng.integers(20, size=900)]
    assert find_copies(Dataset(products, rng.normal(size=(900, 1)))) is None


def test_groups_that_share_a_copy_are_joined():
    copies = np.arange(60)
    copies[3] = 1
    merged = joined(np.arange(60) // 2, copies)
    assert len(set(merged[:4])) == 1
    assert len(set(merged)) == 29


def visits():
    subjects = noise(50).iloc[np.arange(600) % 50]
    jitter = np.random.default_rng(1).normal(0, 0.05, 600)
    return subjects.assign(a=subjects.a + jitter, patient=[f"P{n}" for n in subjects.index])


def test_a_subject_among_the_inputs_is_named(caplog):
    experiment_of(visits(), {"target": "y"})
    assert 'set data.split: group and data.split_by: "patient"' in caplog.text
    assert "--ignore" not in caplog.text


def test_a_real_leak_is_still_named_beside_a_subject(caplog):
    experiment_of(visits().assign(copy=lambda own: own.y), {"target": "y"})
    assert 'Column "copy" alone' in caplog.text


def test_an_ignored_subject_groups_the_folds():
    assert validation(visits(), "patient")["roc_auc"] < 0.7
    assert validation(visits().drop(columns="patient"))["roc_auc"] > 0.95


def test_an_ignored_leak_does_not_group_the_folds():
    table = noise(600).assign(spelled=lambda own: own.y.map({0: "low", 1: "high"}))
    table["amount"] = np.random.default_rng(0).integers(80, size=600)
    experiment = experiment_of(table, {"target": "y", "ignore": ["spelled", "amount"]})
    assert experiment.data.train.groups is None


def test_rows_in_time_order_are_named(caplog):
    walk = noise(300).assign(y=np.random.default_rng(0).normal(size=300).cumsum())
    dated = noise(300).assign(day=pd.date_range("2020-01-01", periods=300))
    for table, warned in [
        (walk, True),
        (dated, True),
        (walk.sample(frac=1, random_state=0), False),
        (noise(300).sort_values("y"), False),
    ]:
        caplog.clear()
        experiment_of(table, {"target": "y"})
        assert ("data.split: time" in caplog.text) == warned


@pytest.mark.parametrize("folds", [1, 3])
def test_a_split_by_time_also_learns_the_latest_rows(folds, cli):
    new = np.arange(400) >= 370
    table = noise(400).assign(shop=np.where(new, "new", "old"), y=lambda own: own.a + 9 * new)
    table.to_csv("t.csv", index=False)
    fit("t.csv", {"target": "y", "split": "time"}, {"folds": folds, "epochs": 20}, out="run")
    errors = nntrain.load("run").predict(table) - table.y
    assert np.abs(errors[new]).mean() < 4
    assert cli("eval", "run", "--json").json["rmse"] > 4  # The score is still for unseen rows.


def test_the_score_on_a_small_table_of_noise_is_chance():
    scores = [validation(noise(60, seed), training__epochs=40) for seed in range(15)]
    assert np.mean([own["roc_auc"] for own in scores]) < 0.55


def test_target_means_do_not_depend_on_the_order_of_rows():
    rng = np.random.default_rng(0)
    store, effect = np.arange(1500) % 50, 3 * rng.normal(size=50)
    table = pd.DataFrame({"store": [f"s{n}" for n in store], "price": rng.normal(size=1500)})
    table["y"] = effect[store] + table.price + rng.normal(0, 0.3, 1500)
    assert validation(table)["rmse"] < 0.45


def test_a_rare_class_leads_with_a_score_that_a_constant_cannot_win(cli):
    table = noise(1000).assign(y=np.arange(1000) % 50 == 0)
    table.to_csv("t.csv", index=False)
    out = " ".join(cli("train", "t.csv", "--target", "y", "--out", "runs/a").out.split())
    assert "Cross-validation: roc_auc" in out
    assert "flags 0 of 1,000 rows" in out
    assert "--threshold" in out
    assert "roc_auc" in cli("runs").out


def test_weak_scores_are_drawn_towards_the_class_shares():
    for seed in range(3):
        table = noise(120, seed).assign(y=np.arange(120) % 11 == 0)
        model = nntrain.train(table, target="y", save=False)
        assert model.predict_proba(noise(300, 9))[:, 1].mean() < 0.2


def test_of_several_ignored_ids_the_telling_one_groups_the_folds():
    table = visits().assign(nurse_id=np.random.default_rng(0).integers(8, size=600))
    table["patient"] = np.random.default_rng(0).permutation(50)[table.index]
    table = table.rename(columns={"patient": "mrn"})
    groups = experiment_of(table, {"target": "y", "ignore": ["mrn", "nurse_id"]}).data.train.groups
    assert len(set(groups)) == 50


def test_oversampled_rows_are_left_out_of_a_validation_file():
    rows = noise(230)
    train, held = pd.concat([rows[:200], *[rows[:5]] * 20]), pd.concat([rows[200:], rows[:5]])
    assert len(experiment_of(train, {"target": "y", "validation": held}).data.validation) == 30


def test_a_split_by_time_scores_no_copy_of_an_earlier_row():
    table = pd.concat([noise(200), noise(200)[:20]])
    assert experiment_of(table, {"target": "y", "split": "time"}).folds[0].validation.max() < 200
    with pytest.raises(nntrain.InputError, match="only copies of earlier rows"):
        experiment_of(pd.concat([noise(200)] * 2), {"target": "y", "split": "time"})


def test_held_out_scores_follow_the_monitor_and_the_saved_weights(cli):
    table = noise(150).assign(y=lambda own: (own.a + own.y > 0.5) * 1)
    assert validation(table) != validation(table, training__monitor="accuracy")
    table.to_csv("t.csv", index=False)
    for name, epochs in (("good", 20), ("poor", 1)):
        fit("t.csv", {"target": "y"}, {"folds": 2, "epochs": epochs}, out=name)
    shutil.copy("poor/model.safetensors", "good")
    good, poor = (cli("eval", name, "--json").json["log_loss"] for name in ("good", "poor"))
    assert good == pytest.approx(poor)


def test_eval_counts_test_rows_that_training_had(cli):
    (x, y), (new_x, new_y) = blobs(), blobs(seed=1)
    np.savez("train.npz", x=x, y=y)
    np.savez("new.npz", x=new_x, y=new_y)
    np.savez("mixed.npz", x=np.vstack([x[:30], new_x]), y=np.append(y[:30], new_y))
    fit("train.npz", out="run")
    assert "training had 30 of its 230 rows" in cli("eval", "run", "mixed.npz").err
    assert "training had" not in cli("eval", "run", "new.npz").err
