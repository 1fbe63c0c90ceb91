import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import nntrain
from support import CUBE, PENGUINS, ROOT, fit, write, write_rows

MLP = ROOT / "configs" / "mlp.yaml"
QUICK = ("--set", "training.epochs=2")


def test_the_first_three_commands(cli):
    trained = cli("train", MLP, "--json")
    assert trained.json.keys() >= {"run", "epochs", "best_epoch", "seconds", "validation"}
    assert "epoch 30/30" in trained.err
    assert "\x1b" not in trained.err
    assert cli("eval", "--json").json["accuracy"] >= 0.97
    shown = cli("eval").out
    assert all(
        words in shown for words in ("mlp-1", "test data", "baseline", "recall", "Confusion")
    )
    assert max(map(len, shown.splitlines()[1:])) <= 80
    assert cli("gradcheck", "--json").json["passed"]


@pytest.mark.parametrize("folds", [1, 3])
def test_eval_without_test_data_repeats_the_validation_scores(cli, folds):
    config = ROOT / "configs" / "regression.yaml"
    trained = cli("train", config, "--set", f"training.folds={folds}", "--json").json
    scored = cli("eval", "--importance", "--json").json
    assert {name: scored[name] for name in trained["validation"]} == trained["validation"]
    assert scored["data"].startswith("validation rows")
    assert scored["rmse"] < 0.6 * scored["baseline"]["rmse"]
    assert isinstance(trained["best_epoch"], list) == (folds > 1)


def test_importance_finds_the_column_that_matters(cli):
    write_rows("t.csv", "noise,signal,y", [(n * 7 % 11, n % 4, n % 4 > 1) for n in range(300)])
    fit("t.csv", {"target": "y"}, out="run")
    first, second = cli("eval", "run", "t.csv", "--importance", "--json").json["importance"]
    assert (first["column"], second["column"]) == ("signal", "noise")
    assert first["increase"] > 20 * abs(second["increase"])


def test_a_run_is_never_overwritten(cli):
    cli("train", MLP, "--out", "run", *QUICK)
    assert "already holds a run" in cli("train", MLP, "--out", "run", status=2).err
    assert [Path(cli("train", MLP, *QUICK, "--json").json["run"]).name for _ in "12"] == [
        "mlp-1",
        "mlp-2",
    ]


def test_the_model_file_alone_predicts_exactly(cli):
    model = fit(PENGUINS, {"target": "species"}, out="run")
    Path("run/model.safetensors").rename("alone.safetensors")
    output = cli("predict", "alone.safetensors", PENGUINS, "--keep", "year").out
    for name in ("p.csv", "p.jsonl", "p.parquet"):
        cli("predict", "alone.safetensors", PENGUINS, "--keep", "year", "--out", name)
    assert Path("p.csv").read_text() == output
    lines = pd.DataFrame(map(json.loads, Path("p.jsonl").read_text().splitlines()))
    for frame in (
        pd.read_csv("p.csv"),
        lines,
        pd.read_parquet("p.parquet"),
    ):
        assert list(frame) == ["year", "prediction", *(f"probability_{c}" for c in model.classes)]
        assert frame.iloc[:, 2:].to_numpy().tolist() == model.predict_proba(PENGUINS).tolist()
        assert frame.prediction.tolist() == model.predict(PENGUINS).tolist()
    assert "Name the data" in cli("eval", "alone.safetensors", status=2).err


def test_classes_are_matched_by_name_when_test_data_lacks_some(cli):
    fit(PENGUINS, {"target": "species"}, {"epochs": 20}, out="run")
    pd.read_csv(PENGUINS).query("species == 'Gentoo'").dropna().to_csv("some.csv")
    assert cli("eval", "run", "some.csv", "--json").json["accuracy"] > 0.95


def test_formulas_stay_text_in_csv_and_exact_elsewhere(cli):
    notes = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "-1.5", "+", "-", "a;=b", "1e-3"]
    write_rows("t.csv", "note,a,y", [(note, n, ["=x", "-"][n % 2]) for n, note in enumerate(notes)])
    fit("t.csv", {"target": "y", "ignore": "note"}, out="run")
    _, *rows = csv.reader(io.StringIO(cli("predict", "run", "t.csv", "--keep", "note").out))
    assert [row[0] for row in rows] == [f"'{note}" for note in notes[:4]] + notes[4:]
    assert {row[1] for row in rows} <= {"'=x", "-"}
    cli("predict", "run", "t.csv", "--keep", "note", "--out", "p.parquet")
    assert pd.read_parquet("p.parquet").note.tolist() == notes


def test_users_text_stays_text(cli):
    labels = ["[bold]x[/oops]", "\x1b[2Jy"]
    write_rows("t.csv", "[red]a,y", [(n % 7, labels[n % 2]) for n in range(40)])
    trained, scored = cli("train", "t.csv", "--target", "y", *QUICK), cli("eval", "--importance")
    for shown in (trained.err, scored.out):
        assert "\x1b" not in shown
        assert all(text in shown for text in ("[bold]x[/oops]", "\\x1b[2Jy", "[red]a"))


def test_plugins(cli):
    write("cube.py", CUBE), write("bad.py", CUBE.replace("3 * x", "2 * x"))
    checks = cli("gradcheck", "--plugin", "cube.py", "--json").json["checks"]
    assert [check["status"] for check in checks if check["name"] == "Cube"] == ["pass"]
    assert "Cube: dx fails." in cli("gradcheck", "--plugin", "bad.py", status=1).out
    stack = ("--set", "model=[{type: dense, units: 8}, tanh, cube, dense]", "--plugin", "cube.py")
    assert cli("gradcheck", MLP, *stack, "--json").json["passed"]
    cli("train", MLP, *stack, *QUICK)
    assert 'needs "Cube" from a plugin. Add --plugin' in cli("eval", status=2).err
    assert cli("eval", "--plugin", "cube.py", "--json").json["rows"] == 360
    write("cube.py", CUBE.replace("np.power", "np.powr"))
    assert (
        "cube.py:6: Cube.forward raised AttributeError" in cli("train", MLP, *stack, status=1).err
    )
    assert "bad.py:1: " in cli("layers", "--plugin", write("bad.py", "def ("), status=2).err


def test_a_plugin_may_take_a_built_in_name_but_never_in_a_saved_model(cli):
    write("mine.py", CUBE.replace("Cube", "ReLU").replace("3 * x", "2 * x"))
    assert "ReLU: dx fails." in cli("gradcheck", "--plugin", "mine.py", status=1).out
    cli("train", MLP, *QUICK)
    assert cli("eval", "--json", "--plugin", "mine.py").json == cli("eval", "--json").json


def test_reference_commands(cli):
    assert cli("--version").out == f"nntrain {nntrain.__version__}\n"
    assert "softmax" in cli("layers").out
    assert "dx = y (dy - sum(y dy))" in cli("layers", "Softmax").out
    assert "layer" in cli("schema").json["$defs"]
    assert cli("summary", MLP, "--json").json["parameters"] == 65 * 256 + 257 * 128 + 129 * 10
    cli("train", MLP, "--out", "run", *QUICK)
    assert "50,826 parameters" in cli("summary", "run").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "Say what to train"),
        (["train", "none.yaml"], "no such file"),
        (["train", PENGUINS], "--target"),
        (["train", PENGUINS, "--target", "specie"], 'Did you mean "species"'),
        (
            ["train", MLP, "--set", "model.0={type: reshape, shape: [8, 8]}"],
            'gives 8x10 outputs, but the target has 10 classes. Add "flatten"',
        ),
        (["eval"], "holds no trained run"),
        (["predict", MLP, PENGUINS], "not a model file"),
        (["layers", "dens"], 'Did you mean "dense"'),
    ],
)
def test_bad_usage_exits_2_and_leaves_nothing(cli, arguments, message):
    result = cli(*arguments, status=2)
    assert message in result.err
    assert not result.out
    assert not list(Path().iterdir())


@pytest.mark.parametrize("arguments", [["--help"], ["train", str(MLP), "--set", "loss=oops"]])
def test_help_and_config_errors_wait_for_no_slow_import(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "nntrain", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert not imported & {"numba", "pyarrow", "PIL"}


def test_arguments_that_would_have_no_effect_are_refused(cli):
    fit(out="run")
    assert "--labels" in cli("eval", "run", "--labels", "y.npy", status=2).err
    assert "--set" in cli("summary", "run", "--set", "model.0.units=3", status=2).err


def test_summary_takes_a_table(cli):
    assert "scaled_dense" in cli("summary", PENGUINS, "--set", "data.target=species").out


def test_bfloat16_falls_back_to_float32_and_says_so(cli):
    train = "train", PENGUINS, "--target", "species", "--epochs", 1, "--out"
    assert "float32" not in cli(*train, "a").err
    assert cli(*train, "b", "--set", "training.precision=bfloat16").err.count("in float32") == 1
    assert Path("a/model.safetensors").read_bytes() == Path("b/model.safetensors").read_bytes()
