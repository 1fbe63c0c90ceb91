import io

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

import nntrain
from support import fit, write


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    a = rng.normal(size=1500)
    frame = pd.DataFrame({"a": a, "y": np.where(a + rng.normal(size=1500) > 1, "yes", "no")})
    frame.to_csv("t.csv", index=False)
    fit("t.csv", {"target": "y"}, {"folds": 2}, out="run")
    return frame


def test_one_threshold_in_every_command(cli, frame):
    option = "--threshold", 0.27
    found = pd.read_csv(io.StringIO(cli("predict", "run", "t.csv", *option).out))
    assert ((found.prediction == "yes") == (found.probability_yes >= 0.27)).all()
    scores = cli("eval", "run", "t.csv", "--json", *option).json
    assert scores == cli("eval", "run", "t.csv", "--json", "--set", "training.threshold=0.27").json
    (row,) = (row for row in scores["thresholds"] if row["in_use"])
    for name, peer in ("precision", precision_score), ("recall", recall_score):
        assert row[name] == pytest.approx(peer(frame.y, found.prediction, pos_label="yes"))
    assert "prediction" in cli("export", "run", "--out", "m.onnx", *option).out
    graph = onnxruntime.InferenceSession("m.onnx").run(["prediction"], {"a": frame.a.to_numpy()})
    assert list(graph[0]) == list(found.prediction)
    cli("report", "run", *option)


@pytest.mark.parametrize("name", ["recall", "precision"])
def test_a_floor_is_just_met_on_validation_rows(cli, frame, name):
    rows = cli("eval", "run", "--json", "--threshold", f"{name}=0.8").json["thresholds"]
    assert 0.8 <= next(row[name] for row in rows if row["in_use"]) < 0.83


def test_mistakes_are_named(cli, frame):
    assert "between 0 and 1" in cli("eval", "run", "--threshold", 30, status=2).err
    assert "Train again" in cli("eval", "run", "--set", "training.epochs=3", status=2).err
    with pytest.raises(nntrain.InputError, match="needs two classes"):
        fit().with_threshold(0.3)


def test_a_run_from_train_csv_is_named_for_its_folder(cli, frame):
    write("airbnb/train.csv", frame.to_csv(index=False))
    assert "runs/airbnb-1" in cli("train", "airbnb/train.csv", "--target", "y", "--epochs", 1).out
