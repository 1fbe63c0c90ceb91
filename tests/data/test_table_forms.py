"""A table as people really save it reads as the clean one does, or is refused with the cause."""

import csv
import datetime
import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nntrain import InputError
from nntrain.data.options import Source
from support import read, write

HEADER = ["size", "price", "town", "day", "y"]
ROWS = [
    [
        n % 7 if n != 3 else None,
        round(900.25 + 37.5 * (n * 7 % 11), 2),
        ["Aix, Sud", "NA", "Köln"][n % 3],
        datetime.date(2024, 1, 1) + datetime.timedelta(9 * n),
        ["no", "yes"][n % 2],
    ]
    for n in range(24)
]


def text(delimiter=",", end="\n", quoting=csv.QUOTE_MINIMAL, header=HEADER, **spell):
    buffer = io.StringIO()
    rows = [
        [spell.get(name, lambda cell: cell)(cell) for name, cell in zip(HEADER, row, strict=True)]
        for row in ROWS
    ]
    csv.writer(buffer, delimiter=delimiter, lineterminator=end, quoting=quoting).writerows(
        [header, *rows]
    )
    return buffer.getvalue()


def inserted(line, extra):
    lines = text().splitlines(keepends=True)
    return "".join([*lines[:line], extra, *lines[line:]])


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "semicolons": text(";"),
    "tabs": text("\t"),
    "pipes": text("|"),
    "decimal commas": text(";", price=lambda price: str(price).replace(".", ",")),
    "thousands points": text(";", price=german),
    "thousands commas": text(price="{:,.2f}".format),
    "thousands spaces": text(price=lambda price: f"{price:,.2f}".replace(",", "\u202f")),
    "currency": text(price="${:,.2f}".format),
    "bom": "\ufeff" + text(),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "spaces": text("|").replace("|", " | "),
    "spaces before quotes": text(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "trailing delimiters": text().replace("\n", ",\n"),
    "trailing delimiters but for the header": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "blank rows": inserted(5, "\n   \n") + "\n\n",
    "separator rows": inserted(5, ",,,,\n") + ",,,,\n",
    "title": "Sales report\n\n" + text(),
    "padded notes": 'Report,,,,\n"Exported by me, today",2024-05-01,,,\n,,,,\n' + text(),
    "sep line": "sep=;\n" + text(";"),
    "other case": text(header=[name.upper() for name in HEADER]),
    "floats for integers": text(size=lambda size: None if size is None else float(size)),
    **{
        f"gap {gap}": text(size=lambda size, gap=gap: gap if size is None else size)
        for gap in ("?", "n/a", "NA", " ", "#DIV/0!", "#N/A", "None", "null", "NaN")
    },
    **{
        f"date {form}": text(day=lambda day, form=form: day.strftime(form))
        for form in (
            *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y"),
            *("%A, %d %B %Y", "%Y-%m-%dT00:00:00Z", "%m/%d/%Y 12:00 AM", "%Y-%m-%d 02:00+02:00"),
        )
    },
}


def assert_reads_as_clean(source, **options):
    clean_schema, clean = read(write("clean.csv", text()))
    assert [column.kind for column in clean_schema.columns] == [
        "number",
        "number",
        "category",
        "date",
    ]
    assert clean.x[1].tolist() == [
        1,
        1162.75,
        1,
        datetime.datetime(2024, 1, 10, tzinfo=datetime.UTC).timestamp(),
    ]
    for data in (read(source, **options)[1], clean_schema.read(Source.of(source), options)):
        np.testing.assert_equal((data.x, data.y), (clean.x, clean.y))


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form):
    assert_reads_as_clean(write("t.csv", FORMS[form]))


def test_other_formats():
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.to_parquet("t.parquet")
    frame.to_excel("t.xlsx", index=False, startrow=2)
    frame.astype({"day": str}).to_json("t.jsonl", orient="records", lines=True)
    write("T.TSV.GZ", gzip.compress(text("\t").encode()))
    typed = frame.astype({"town": "category", "day": "datetime64[ns]", "size": "Int8"})
    mixed = frame.assign(size=["?" if row[0] is None else row[0] for row in ROWS])
    for source in (
        "t.parquet",
        "t.xlsx",
        "t.jsonl",
        "T.TSV.GZ",
        frame,
        typed,
        mixed,
        pl.from_pandas(frame),
    ):
        assert_reads_as_clean(source)


@pytest.mark.parametrize(
    ("content", "message", "setting"),
    [
        (inserted(4, "1,2\n"), r"t.csv:5: this row has 2 cells.*data.ragged", {"ragged": "skip"}),
        (inserted(4, "1,2,a,,no,7\n"), r"t.csv:5: this row has 6 cells", {"ragged": "skip"}),
        (
            text().encode("cp1252"),
            r"t.csv:4: this is not UTF-8.*data.encoding",
            {"encoding": "cp1252"},
        ),
        (text().encode("utf-16"), r"not UTF-8.*data.encoding", {"encoding": "utf-16"}),
        (text() + "Total,9,,,\n", r"t.csv:26: .*totals.*data.totals", {"totals": "drop"}),
        (
            text(size=lambda size: "unknown" if size is None else size),
            r't.csv:5: column "size" holds numbers, but this cell is "unknown".*data.missing',
            {"missing": ["unknown"]},
        ),
        (
            text(header=["size", "size", "town", "day", "y"]),
            r't.csv:1: the column name "size" is repeated.*data.names',
            {"names": HEADER},
        ),
        (
            text().partition("\n")[2],
            r"t.csv:1: there seems to be no header.*data.header",
            {"header": False, "names": HEADER},
        ),
    ],
    ids=range(8),
)
def test_what_cannot_be_settled_names_its_setting(content, message, setting):
    path = write("t.csv", content)
    with pytest.raises(InputError, match=message):
        read(path)
    assert_reads_as_clean(path, **setting)


def test_an_unlabelled_totals_row_is_found():
    content = "a,b,y\n" + "".join(f"{n % 5},{n % 3},{n + 0.5}\n" for n in range(10)) + "20,9,50\n"
    with pytest.raises(InputError, match=r"t.csv:12: .*sums of those above"):
        read(write("t.csv", content))
    assert [len(read("t.csv", totals=way)[1]) for way in ("drop", "keep")] == [10, 11]


@pytest.mark.parametrize(
    ("cells", "message", "setting", "value"),
    [
        (
            ["01/02/1970", "03/04/1970"],
            "day or month.*data.day_first",
            {"day_first": True},
            31 * 86400,
        ),
        (["01/02/1970", "03/04/1970"], "day or month", {"day_first": False}, 86400),
        (["1,234", "15"], "decimals or thousands.*data.decimal", {"decimal": "point"}, 1234),
        (["1.234", "15"], "decimals or thousands", {"decimal": "point"}, 1.234),
    ],
)
def test_doubtful_spellings(cells, message, setting, value):
    write("t.csv", f"a;y\n{cells[0]};no\n{cells[1]};yes\n")
    with pytest.raises(InputError, match=f't.csv:2: column "a".*{message}'):
        read("t.csv")
    assert read("t.csv", **setting)[1].x[0, 0] == value


def test_other_columns_settle_a_doubtful_one():
    assert read(write("t.csv", "a;b;y\n1.234;0,5;no\n15;2;yes\n"))[1].x[0].tolist() == [1234, 0.5]


def test_one_row_alone_is_read_with_the_saved_formats():
    schema, _ = read(write("t.csv", text(";", price=german, day=lambda day: f"{day:%d/%m/%Y}")))
    write("one.csv", "size;price;town;day\n1;1.234;NA;01/02/1970\n")
    (chunk,) = schema.chunks(Source.of("one.csv"), labelled=False)
    assert chunk.x.tolist() == [[1, 1234, 1, 31 * 86400]]
    row = {"size": 1, "price": "1.234", "town": "NA", "day": "01/02/1970"}
    assert rows_read(schema, row) == chunk.x.tolist()


def rows_read(schema, given):
    return np.concatenate([chunk.x for chunk in schema.chunks(Source.of(given), False)]).tolist()


def test_without_a_header_a_missing_target_shifts_nothing():
    schema, _ = read(write("t.csv", "0,1,2,9\n1,3,4,9\n"), "column1", header=False)
    assert (
        rows_read(schema, write("p.csv", "5,6,9\n"))
        == rows_read(schema, write("q.csv", "0,5,6,9\n"))
        == [[5, 6]]
    )


def test_given_names_never_go_onto_another_header():
    schema, _ = read(write("t.csv", "A,B,C\n1,2,0\n3,4,1\n"), names=["p", "q", "y"])
    assert (
        rows_read(schema, write("p.csv", "A,B\n5,6\n"))
        == rows_read(schema, write("q.csv", "q,p\n6,5\n"))
        == [[5, 6]]
    )
    with pytest.raises(InputError, match="lacks the columns"):
        rows_read(schema, write("p.csv", "B,A\n6,5\n"))


def test_a_frame_with_its_target_apart_is_still_matched_by_name():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    assert rows_read(read((frame, [0, 1]), None)[0], frame[["b", "a"]]) == [[1, 3], [2, 4]]


def test_gaps_in_a_file_of_one_column(caplog):
    schema, _ = read(write("t.csv", "a,y\n1,0\n2,1\n"))
    np.testing.assert_equal(
        rows_read(schema, write("p.csv", 'a\n1\n""\n\n2\n')), [[1], [np.nan], [2]]
    )
    assert "left out 1 row with nothing in the only column" in caplog.text


def test_a_class_given_as_the_target_is_not_taken_for_the_header():
    with pytest.raises(InputError, match=r'names "yes", which t\.csv lacks'):
        read(write("t.csv", text()), "yes")


def test_a_stray_quote_cannot_swallow_rows():
    with pytest.raises(InputError, match=r"t.csv:3: a quote opens here"):
        read(write("t.csv", 'y,a\nno,p\nyes,"q\nno,p\nyes,q\n'))
    assert len(read(write("t.csv", 'y,a\nno,p\nyes,"q\nr"\nno,p\n'))[1]) == 3


def test_a_long_file_keeps_every_row_across_an_irregular_one(monkeypatch, caplog):
    monkeypatch.setattr("nntrain.data.formats.tables.delimited._BLOCK_BYTES", 2000)
    monkeypatch.setattr("nntrain.data.reading.tables.sampling._SAMPLE_ROWS", 1000)
    lines = [f"{n / 2},{'ab'[n > 2500]},{n % 2}" for n in range(3000)]
    lines[2000:2000], lines[700:700] = ["  ", ",,"], [",,"]
    _, data = read(write("t.csv", "\n".join(["a,b,y", *lines])))
    assert data.x.tolist() == [[n / 2, n > 2500] for n in range(3000)]
    assert "left out 2 rows with nothing but separators" in caplog.text
    lines[2900] = "oops,a,1"
    with pytest.raises(InputError, match=r't.csv:2902: column "a"'):
        read(write("t.csv", "\n".join(["a,b,y", *lines])))
