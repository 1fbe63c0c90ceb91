import numpy as np
import pandas as pd
import pytest

from nntrain import InputError
from nntrain.tasks.inference import infer_task
from support import PENGUINS, experiment_of, fit, read, reviews, write, write_rows


def labelled(*labels, **options):
    write_rows("t.csv", "a,y", [(n % 5, label) for n, label in enumerate(labels)])
    return read("t.csv", **options)


def test_labels_are_names_merged_by_case_and_number_spelling():
    assert labelled("007", "012", "007")[0].target.classes == ("007", "012")
    assert labelled("yes", "Yes", "No", "Yes")[0].target.classes == ("No", "Yes")
    schema, data = labelled("1", "1.0", "10", "1", "2", task="classification")
    assert (schema.target.classes, data.y.tolist()) == (("1", "2", "10"), [0, 0, 2, 0, 1])
    assert labelled("a b", "a\u00a0b", "a  b", "c")[0].target.width == 2
    long = ["12345678901234567890", "12345678901234567891"]
    assert labelled(*long)[0].target.classes == tuple(long)
    with pytest.raises(InputError, match="only one class"):
        labelled("Yes", "yes")


def test_the_positive_class():
    assert labelled("yes", "yes", "no")[0].target.positive == 1
    assert labelled("bad", "good", "good")[0].target.positive == 0
    assert labelled("bad", "good", "good", positive="GOOD")[0].target.positive == 1
    with pytest.raises(InputError, match='Did you mean "good"'):
        labelled("bad", "good", positive="god")


def test_gaps_in_the_target(caplog):
    schema, data = labelled("None", "", "Mild", "None")
    assert (schema.target.classes, len(data)) == (("Mild", "None"), 3)
    assert "left out 1 row without a target" in caplog.text
    assert len(labelled("0", "NA", "1", "?")[1]) == 2
    for ambiguous in ("NA", "?"):
        with pytest.raises(InputError, match=r"t.csv:3: .*class or a gap.*data.missing"):
            labelled("EU", ambiguous, "US")
        assert labelled("EU", ambiguous, "US", missing=[])[0].target.width == 3
        assert labelled("EU", ambiguous, "US", missing=[ambiguous])[0].target.width == 2


def test_na_is_a_value_among_words_and_a_gap_among_numbers():
    rows = [("NA", "NA", 0), ("None", 1, 1), ("null", "None", 0), ("", 2, 1), ("EU", "null", 0)]
    _, data = read(write_rows("t.csv", "word,number,y", rows))
    assert data.x[:, 0].tolist() == [0, 1, 2, 3, 4]
    assert np.isnan(data.x[:, 1]).tolist() == [True, False, True, False, True]


@pytest.mark.parametrize(
    ("counts", "task"),
    [
        ([50] * 10, "classification"),
        ([90, 5, 30, 3, 9], "classification"),
        ([90, 30, 9, 5, 3], "regression"),
        ([900, 100, 150, 120, 60, 20, 22, 5, 1, 2], "regression"),
        ([700, 200, 80, 20], "classification"),
        ([40] * 100, "classification"),
        ([2, 30, 400, 700, 200, 20, 3], "regression"),
        (list(range(60, 0, -1)), "regression"),
        ([1] * 12, "regression"),
    ],
)
def test_whole_numbers_are_classes_only_when_they_look_like_codes(counts, task):
    assert infer_task(np.repeat(np.arange(len(counts), dtype=float), counts)) == task


def test_useless_columns_are_left_out_and_named():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "row": rng.permutation(100),
            "code": [f"C-{n}" for n in range(100)],
            "remark": reviews(100).review,
            "same": 5,
            "blank": None,
            "income": rng.integers(10**6, size=100),
            "doors": ["2", "3", "4", "5more"] * 25,
            "y": ["a", "b"] * 50,
        }
    )
    assert {column.name: (column.kind, column.note) for column in read(frame)[0].columns} == {
        "row": ("unused", "a saved row index"),
        "code": ("unused", "an id or a name"),
        "remark": ("text", ""),
        "same": ("unused", "constant"),
        "blank": ("unused", "empty"),
        "income": ("number", ""),
        "doors": ("category", "mixes numbers and words"),
    }
    schema, _ = read(frame, columns={"ROW": "number", "income": "category"}, ignore=["doors"])
    assert [(c.name, c.kind) for c in schema.used] == [
        ("row", "number"),
        ("remark", "text"),
        ("income", "category"),
    ]


@pytest.mark.parametrize("numbers", ["standard", "bins"])
def test_encoders_are_fitted_on_training_rows_alone(numbers):
    frame = pd.read_csv(PENGUINS)
    data = {"target": "species", "numbers": numbers, "one_hot": 1}
    first = experiment_of(frame, data)
    frame.loc[first.folds[0].validation, "body_mass_g"] *= 100
    np.testing.assert_equal(
        experiment_of(frame, data).encoders[0].tensors(), first.encoders[0].tensors()
    )


def test_target_means_never_hold_a_rows_own_target():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.integers(400, size=2000), "y": rng.standard_normal(2000)})
    experiment = experiment_of(frame, {"target": "y", "columns": {"shop": "category"}})
    (encoder,), rows = experiment.encoders, experiment.folds[0].train
    out = np.empty((len(rows), *encoder.shape), np.float32)

    def correlation(fitted_rows):
        encoder.fill(
            experiment.data.train.x,
            rows,
            out,
            experiment.data.train.inner_folds if fitted_rows else None,
        )
        return np.corrcoef(out[:, -2], frame.y[rows])[0, 1]

    assert abs(correlation(True)) < 0.08
    assert correlation(False) > 0.3


@pytest.fixture
def penguins():
    frame = pd.read_csv(PENGUINS, keep_default_na=False)
    return frame, fit(PENGUINS, {"target": "species", "numbers": "bins"})


def test_columns_are_matched_by_name(penguins):
    frame, model = penguins
    expected = model.predict_proba(PENGUINS)
    shuffled = frame[frame.columns[::-1]].rename(columns=str.upper).assign(extra=1)
    np.testing.assert_array_equal(model.predict_proba(shuffled), expected)
    np.testing.assert_array_equal(model.predict_proba(frame.iloc[:, 1:].to_numpy()), expected)
    np.testing.assert_allclose(
        model.predict_proba(frame.iloc[3].to_dict()), expected[3:4], atol=1e-6
    )
    with pytest.raises(InputError, match='lacks the columns "island", "sex"'):
        model.predict(frame.drop(columns=["island", "sex"]))


def test_an_unseen_category_is_neutral_and_counted(penguins, caplog):
    frame, model = penguins
    answers = model.predict_proba(
        frame.iloc[[0] * 5].assign(island=["Mars", "Moon", *frame.island.unique()])
    )
    assert 'column "island" has 2 cells with a value unseen in training' in caplog.text
    np.testing.assert_allclose(answers[0], answers[1], atol=1e-6)
    assert len(np.unique(answers[1:].round(6), axis=0)) == 4


@pytest.mark.parametrize("content", ["", "a,y\n", "y\n1\n2\n", "a,y\n1,\n2,\n"])
def test_tables_with_nothing_to_learn_from(content):
    with pytest.raises(InputError, match=r"^t\.csv"):
        read(write("t.csv", content))
