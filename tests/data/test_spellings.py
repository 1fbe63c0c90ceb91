"""Quantities, durations, dates and flags, as people write them."""

import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nntrain import InputError
from nntrain.data.formats.tables.quantities import read_duration
from nntrain.data.options import Source
from support import fit, read, run_exported, write, write_rows


def column(cells, name="x", **options):
    """The schema and the values of a table whose one input has these cells."""
    rows = [(f'"{cell}"', "ab"[n % 2]) for n, cell in enumerate(cells)]
    schema, data = read(write_rows("t.csv", f"{name},y", rows), **options)
    return schema, data.x


def later(schema, cells, name="x"):
    path = write_rows("later.csv", f"{name},other", [(f'"{cell}"', 0) for cell in cells])
    return np.concatenate([chunk.x for chunk in schema.chunks(Source(path), labelled=False)])


def seconds(day):
    return (day - dt.date(1970, 1, 1)).days * 86_400


SPELLINGS = {
    "amount": [
        str,
        "{:,}".format,
        "${:,}.00".format,
        "EUR {}".format,
        lambda v: f"${v / 1e6:g}M" if v >= 1e6 else f"${v // 1000}K",
        lambda v: f"{v / 1e6:g}m" if v >= 1e6 else f"{v // 1000}k",
        lambda v: f"{v / 1e6:g} million",
    ],
    "weight": [str, "{} kg".format, "{}KG".format, lambda v: f"{v}{'+' * (v > 90)}"],
    "duration": [
        str,
        "{}s".format,
        lambda s: f"{s // 60:02}:{s % 60:02}",
        lambda s: f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}",
        lambda s: f"{s // 3600}h {s // 60 % 60}m {s % 60}s",
        lambda s: f"{s // 60} min {s % 60} sec",
        lambda s: f"PT{s // 60}M{s % 60}S",
        lambda s: str(pd.Timedelta(seconds=s)),
        lambda s: str(dt.timedelta(seconds=s)),
    ],
    "date": [
        str,
        "{:%d.%m.%Y}".format,
        "{:%m/%d/%y}".format,
        "{:%Y%m%d}".format,
        "{:%Y%m%d000000}".format,
        lambda day: (day - dt.date(1899, 12, 30)).days,
        seconds,
        lambda day: 1000 * seconds(day),
    ],
    "member": [
        ("no", "yes").__getitem__,
        ("FALSE", "TRUE").__getitem__,
        ("N", "Y").__getitem__,
        ("0", "1").__getitem__,
    ],
}


def spelled_table(name, values, data):
    """Write `values` in drawn spellings and a drawn order, and return the rows' order."""
    names = data.draw(st.permutations([*SPELLINGS, "y"]))
    order = data.draw(st.permutations(range(len(values["y"]))))
    spell = {key: data.draw(st.sampled_from(ways)) for key, ways in SPELLINGS.items()} | {"y": str}
    delimiter = data.draw(st.sampled_from(",\t|"))
    lines = [[f'"{spell[key](values[key][row])}"' for key in names] for row in order]
    if data.draw(st.booleans()):
        lines.insert(0, [f"[{key}]" for key in names])
    write(name, "\n".join(delimiter.join(line) for line in [names, *lines]))
    return order


@given(st.integers(0, 99), st.data())
def test_any_spelling_and_order_reads_to_the_same_values(seed, data):
    rng = np.random.default_rng(seed)
    days = [13, *rng.integers(9000, size=39).tolist()]  # January 14th shows the order.
    values = {
        "amount": (rng.integers(100, 5000, 40) * 1000).tolist(),
        "weight": rng.integers(1, 100, 40).tolist(),
        "duration": [3600, 3600, *rng.integers(200_000, size=38).tolist()],
        "date": [dt.date(2000, 1, 1) + dt.timedelta(day) for day in days],
        "member": (np.arange(40) % 2).tolist(),
        "y": rng.normal(size=40).round(3).tolist(),
    }
    order = spelled_table("t.csv", values, data)
    schema, rows = read("t.csv")
    assert rows.y[:, 0].tolist() == [values["y"][row] for row in order]
    assert {own.name for own in schema.used} == set(SPELLINGS)
    for own, found in zip(schema.used, rows.x.T, strict=True):
        expected = [values[own.name][row] for row in order]
        if own.kind == "category":
            found = [own.key(own.spell(code)) == "1" for code in found]
        assert list(found) == (list(map(seconds, expected)) if own.kind == "date" else expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2h 50m", 10_200),
        ("1 hour and 30 minutes", 5400),
        ("32:15", 1935),
        ("100:00:01.5", 360_001.5),
        ("-1 days +23:59:59", -1),
        ("-0:30", -30),
        ("P1DT1H", 90_000),
        ("12 kg", None),
        ("12", None),
        ("12:75", None),
    ],
)
def test_durations(text, expected):
    assert read_duration(text) == expected


def test_units_that_differ_are_an_input_beside_the_number():
    cells = [f"{n % 17 + 0.5} {['kg', 'lbs', 'LB'][n % 3]}" for n in range(60)]
    schema, x = column(cells)
    assert schema.feature_names() == ["x", "x (unit)"]
    assert x[:3].tolist() == [[0.5, 0], [1.5, 1], [2.5, 1]]
    assert later(schema, ["3 lb", "4kg"]).tolist() == [[3, 1], [4, 0]]
    with pytest.raises(InputError, match='is in "kg", "lb", but "3 g" is in "g"'):
        later(schema, ["3 g"])
    with pytest.raises(InputError, match='"3" has none'):
        later(schema, ["3"])
    with pytest.raises(InputError, match='the target "x" mixes the units "kg", "lb"'):
        read("t.csv", target="x")
    model = fit("t.csv", {"target": "y"})
    exported = run_exported(model, {"x": np.array([3.0]), "x (unit)": np.array(["lb"], object)})
    np.testing.assert_allclose(exported, model.predict_proba({"x": "3 lbs"}), rtol=1e-4)


def test_currencies_are_units():
    schema, _ = column([f"${n * n}" for n in range(30)])
    assert later(schema, ["7", "USD 8", "$1.5M"]).tolist() == [[7], [8], [1.5e6]]
    with pytest.raises(InputError, match='"€7" is in "€"'):
        later(schema, ["€7"])
    assert len(column([f"{'$€'[n % 2]}{n}" for n in range(30)])[0].used) == 2


def test_a_suffix_is_a_unit_unless_something_shows_that_it_multiplies():
    schema, x = column([f"{n}m" for n in range(30)])
    assert x[5, 0] == 5
    with pytest.raises(InputError, match='is in "m"'):
        later(schema, ["5K"])
    assert column(["<=50K", ">50K"] * 15)[0].used[0].kind == "category"


def test_one_unit_of_time_is_kept_and_others_are_converted_to_it():
    schema, x = column([f"{n} min" for n in range(30)])
    assert x[5, 0] == 5
    assert later(schema, ["1h 30m", "90"]).tolist() == [[90], [90]]


def test_stored_durations_are_read_in_seconds_whatever_their_unit():
    def frame(unit):
        hours = pa.array([dt.timedelta(hours=3 * n) for n in range(40)], pa.duration(unit))
        return pa.table({"wait": hours, "y": ["a", "b"] * 20})

    schema, data = read(frame("ns"))
    assert data.x[30, 0] == 90 * 3600
    np.testing.assert_array_equal(schema.read(Source(frame("s"))).x, data.x)
    numbers, _ = read(pa.table({"wait": np.arange(40) / 3, "y": ["a", "b"] * 20}))
    with pytest.raises(InputError, match="holds durations, but in training it did not"):
        numbers.read(Source(frame("s")))


def test_numbers_are_dates_only_by_name_or_by_setting():
    serials = [45_000 + n // 2 for n in range(30)]
    assert column(serials, "salary")[0].used[0].kind == "number"
    assert column([n % 28 + 1 for n in range(30)], "day")[0].used[0].kind == "number"
    schema, x = column(serials, columns={"x": "date"})
    assert x[0, 0] == seconds(dt.date(2023, 3, 15))
    for cell in ("2023-03-15", 20230315, int(x[0, 0])):
        assert later(schema, [cell]) == x[0]
    with pytest.raises(InputError, match="20231345"):
        later(schema, [20230315, 20230316, 20231345])


def test_a_year_is_not_an_id():
    assert column(range(1950, 2020), "season")[0].used[0].kind == "number"
    with pytest.raises(InputError, match="is an id"):
        column(range(1950, 2020), "order_id")


@pytest.mark.parametrize(
    ("name", "first", "last"), [("born", 1925, 2005), ("x", 1955, 1965), ("due", 2020, 2060)]
)
def test_two_digit_years_fall_in_the_likely_century(name, first, last):
    days = [dt.date(year, 1, 20) for year in range(first, last + 1)]
    assert column([f"{day:%d-%b-%y}" for day in days], name)[1][:, 0].tolist() == [
        seconds(day) for day in days
    ]


def test_a_later_file_with_another_date_order_is_announced(caplog):
    schema, _ = column([f"{day}/01/2024" for day in range(1, 30)])
    assert later(schema, ["01/20/2024"]) == seconds(dt.date(2024, 1, 20))
    assert "month first, as this file's dates show, but training had the day first" in caplog.text


def test_yes_and_no_are_one_flag_in_every_spelling():
    schema, x = column(["True", "False", "yes", "N"] * 5)
    assert x[:4, 0].tolist() == [0, 1, 0, 1]
    assert later(schema, [1, 0, "Y", "f"])[:, 0].tolist() == [0, 1, 0, 1]
    assert later(column([0, 1] * 10)[0], ["No", "TRUE"])[:, 0].tolist() == [0, 1]
    assert len(set(column(["F", "N", "T"] * 5)[1][:, 0])) == 3
    target = read(write_rows("t.csv", "x,y", enumerate(["Yes", "1", "No", "FALSE", "Yes", "No"])))
    assert target[0].target.classes == ("No", "Yes")


def test_case_can_be_the_class():
    def classes(labels, **options):
        rows = [(n % 7, label) for n, label in enumerate(2 * labels)]
        return read(write_rows("t.csv", "x,y", rows), **options)[0].target.width

    assert classes(list("abcdefghijABCDEFGHIJ01")) == 22
    assert classes(list("aAbB")) == 2
    assert classes(list("aAbB"), exact_labels=True) == 4


def test_leading_zeros_make_a_category():
    schema, x = column(["00501", "02134", "90210"] * 10)
    assert schema.used[0].kind == "category"
    assert later(schema, [2134]) == x[1]
    assert column(["0", "0.5", "007", "12.25"] * 5)[0].used[0].kind == "number"


def test_a_second_header_row_is_never_data(caplog):
    rows = [(["basic", "plus"][n % 2], ["No", "Yes"][n % 3 > 0]) for n in range(40)]
    write_rows("t.csv", "Q1,y\nWhich plan?,Would you renew?", rows)
    assert read("t.csv")[0].target.classes == ("No", "Yes")
    assert "passed over 1 row of units or notes" in caplog.text
    assert len(read("t.csv", header_rows=1)[1]) == 41
    assert len(read(write_rows("t.csv", "Q1,y\nrare,Yes", rows))[1]) == 41


def test_merged_cells_and_long_hours_in_a_sheet():
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["region", "worked", "y"])
    for row in [("north", 0.5, "a"), (None, 1.0625, "b"), ("south", 4.0, "a"), (None, 0.25, "b")]:
        sheet.append(row)
        sheet.cell(sheet.max_row, 2).number_format = "h:mm"
    sheet.merge_cells("A2:A3"), sheet.merge_cells("A4:A5")
    book.save("t.xlsx")
    hours = read("t.xlsx")[1].x / [1, 3600]
    assert hours.tolist() == [[0, 12], [0, 25.5], [1, 96], [1, 6]]


def test_every_problem_column_is_reported_at_once():
    rows = [(n + 0.5, n + 0.5, f"0{n % 9 + 1}/02/2024", "ab"[n % 2]) for n in range(60)]
    schema, _ = read(write_rows("t.csv", "a,b,when,y", rows), day_first=True)
    rows[7], rows[30] = ("oops", *rows[7][1:]), (1, "what", *rows[30][2:])
    write_rows("t.csv", "a,b,when,y", rows)
    with pytest.raises(InputError, match=r'(?s)column "when".*:9: column "a".*:32: column "b"'):
        read("t.csv")
    with pytest.raises(InputError, match=r'(?s):9: column "a".*:32: column "b"'):
        schema.read(Source.of("t.csv"))


def test_a_later_first_row_of_new_categories_is_data():
    rows = [(["red", "blue"][n % 2], ["S", "M"][n % 3 > 0], n % 2) for n in range(40)]
    schema, _ = read(write_rows("t.csv", "colour,size,y\nWhich colour?,What size?,Sold?", rows))
    assert len(schema.read(Source.of("t.csv"))) == 40
    write_rows("later.csv", "colour,size,y\nlight green,extra large,", rows)
    assert sum(map(len, schema.chunks(Source.of("later.csv"), labelled=False))) == 41


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        ([f"{269 + n}.5 K" for n in range(30)], [269.5]),
        ([f"{1 + n % 3}y {n % 11}m" for n in range(1, 30)], [(2 + 1 / 12) * 365.25 * 86_400]),
        ([f"{90 + n} min" for n in range(30)] + ["1 Season", "2 Seasons"], [90, 0]),
        ([f"{n + 1}.2 Turbo" if n % 2 else f"{n + 1}.2" for n in range(30)], [1.2, 0]),
        (["05", *range(100, 130), *range(10, 30)] * 2, [5]),
        ([f"201410{n + 1:02}T010000" for n in range(30)], [seconds(dt.date(2014, 10, 1)) + 3600]),
    ],
)
def test_cells_that_resemble_other_spellings(cells, first):
    assert column(cells)[1][0].tolist() == pytest.approx(first)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([f"{n + 1}.362 €" for n in range(20)] + ["447 €"], "decimals or thousands"),
        ([f"{n % 3 + 1}h {n}m" for n in range(30)] + ["45"], '"45" has none'),
        ([*range(60), "1O"], '"1O"'),
    ],
)
def test_ambiguous_cells_are_refused(cells, cause):
    with pytest.raises(InputError, match=cause):
        column(cells)


def test_codes_with_letters_are_no_quantities():
    assert column([f"{n % 20}0{'di'[n % 2]}" for n in range(80)])[0].used[0].kind == "category"


def test_a_later_number_is_a_date_only_near_the_training_dates():
    schema, _ = column([20150101 + n // 2 for n in range(30)], "date")
    for cell in (7, 20151301, 99999999):
        with pytest.raises(InputError, match=str(cell)):
            later(schema, [cell], "date")
