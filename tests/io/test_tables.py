import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from study_files import text

from crossbrain import InputError
from crossbrain.core.reading import ReadSettings, parse_criteria
from crossbrain.io.formats.text import NumberTable, read_numbers
from crossbrain.io.tables import read_table, write_table
from crossbrain.io.timing import read_events

CLEAN = "onset\tduration\ttrial_type\n1.5\t2\tface\n8\t0.25\tred house\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\t", ","),
        CLEAN.replace("\t", ", "),
        CLEAN.replace("\t", ";").replace(".", ","),
        CLEAN.replace(".", ","),
        "sep=;\n" + CLEAN.replace("\t", ";"),
        "Study 4, run 2\t\t\n\n" + CLEAN.replace("\n", "\t\t\n\t\t\n"),
        CLEAN.replace("onset\tduration\ttrial_type", " Onset\tDURATION \tTrial Type"),
        '"trial_type","onset","duration"\n"red house","8","0.25"\n"face","1.5","2"',
        'onset duration trial_type\n1.5   2 face\n8 0.25 "red house"\n',
    ],
)
def test_events_as_spreadsheets_save_them(tmp_path, saved):
    events, _ = read_events((text(tmp_path / "events.tsv", saved),))
    assert events.to_numpy().tolist() == [[1.5, 2, "face"], [8, 0.25, "red house"]]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("1.5", "soon"), "line 2, column onset: 'soon' is not a number"),
        (CLEAN.replace("1.5", "1,500"), "decimals or thousands"),
        (CLEAN.replace("onset", "start"), "needs the column onset"),
        (CLEAN.replace("\t2\t", "\t-2\t"), "no duration negative"),
        (CLEAN.replace("face", '"face'), "quotation marks"),
        (CLEAN.replace("\t", ",").replace(".", ","), "line 2: 4 cells under 3"),
        (CLEAN.replace("trial_type", "Onset"), "more than one column named onset"),
    ],
)
def test_unclear_events_are_refused(tmp_path, saved, message):
    with pytest.raises(InputError, match=message):
        read_events((text(tmp_path / "events.tsv", saved),))


def test_numeric_labels_have_one_spelling_unless_that_merges_them(tmp_path):
    def labels(*cells):
        lines = "".join(f"{index}\t1\t{cell}\n" for index, cell in enumerate(cells))
        return read_events((text(tmp_path / "e.tsv", "onset\tduration\ttrial_type\n" + lines),))[0]["trial_type"]

    assert labels("01", "1.000", "-1", "0", "n/a").tolist() == ["1", "1", "-1", "0", None]
    assert labels("1.1", "1.10").tolist() == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("saved", "names"),
    [
        ("1.5\t-2\t3\n4\tn/a\t6\n", None),
        ("  1.5   -2  3 \n 4 nan 6\n\n", None),
        ("# made by 3dROIstats\n1.5,-2,3\r\n4,,6\r\n", None),
        ("1,5;-2;3\n4;NA;6", None),
        ("a\tb c\td\n1.5\t-2\t3\n4\t\t6\n", ["a", "b c", "d"]),
        ("a b c\n1.5 -2 3\n4 NaN 6\n", ["a", "b", "c"]),
        (",a,b,c\n0,1.5,-2,3\n1,4,,6\n", ["a", "b", "c"]),
        ("0,1,2\n1.5,-2,3\n4,,6\n", None),
    ],
)
def test_tables_of_numbers(tmp_path, saved, names):
    path = text(tmp_path / "run.txt", saved)
    np.testing.assert_array_equal(read_numbers(path), [[1.5, -2, 3], [4, np.nan, 6]])
    assert (NumberTable(path).names, NumberTable(path).width) == (names, 3)


@pytest.mark.parametrize("delimiter", "\t,; ")
@pytest.mark.parametrize("only", [None, [], [4, 0]])
def test_plain_and_quoted_tables_give_the_same_columns_and_refusals(tmp_path, delimiter, only):
    values = np.random.default_rng(0).normal(size=(30, 5)) * 10.0 ** np.arange(-20, 30, 10)
    values[3, 4] = np.nan
    for quote in ("", '"'):
        cells = [[f"{value}".replace("nan", "n/a") for value in row] for row in values]
        cells[9][2] = f"{quote}{cells[9][2]}{quote}"
        lines = [delimiter.join(row) for row in ["abcde", *cells]]
        table = NumberTable(text(tmp_path / "t.txt", "\n".join(lines)))
        np.testing.assert_array_equal(table.read(only), values if only is None else values[:, only], strict=True)
        lines[20] = lines[20].partition(delimiter)[2]
        with pytest.raises(InputError, match="line 21: 4 cells"):
            NumberTable(text(tmp_path / "t.txt", "\n".join(lines))).read(only)


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame({"label": ["=1+1", "-1", "<b>", "@x", "NA", None], "=p": [-0.5, 1, 2, 3, 4, np.nan]})
    write_table(frame, tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text().splitlines()[:3] == ["label\t'=p", "'=1+1\t-0.5", "-1\t1.0"]
    again = read_table(tmp_path / "t.tsv")
    assert list(again) == ["label", "=p"]
    assert again["label"].tolist() == ["=1+1", "-1", "<b>", "@x", "NA", None]


@given(st.lists(st.text("=+-@'\",;# \tn/aNA1é", min_size=1).map(str.strip).filter(bool), min_size=1), st.booleans())
def test_any_text_survives_writing(tmp_path_factory, labels, alone):
    path = tmp_path_factory.mktemp("table") / "t.tsv"
    write_table(pd.DataFrame({"label": labels} if alone else {"label": labels, "n": 1}), path)
    assert read_table(path, ("label",))["label"].tolist() == labels


def test_criteria():
    expected = {"task": ["film", "loc"], "subject": ["07"]}
    for given_as in ("task=film,loc,sub=07", "task = film, loc subject=07", ["task=film", "task=loc", "subject=07"]):
        assert parse_criteria(given_as) == expected
    assert parse_criteria({"Task": ("film", "loc"), "sub": "07"}) == expected
    for wrong in ("film", "task=", "=film", "film task=loc"):
        with pytest.raises(InputError, match="entity=value"):
            parse_criteria(wrong)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atlass": "x"}, "Did you mean 'atlas'"),
        ({"tr": 0}, "tr: "),
        ({"lag": "late"}, "seconds"),
        ({"mask": 3}, "file"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        ReadSettings.of(**options)
