"""Text files from many programs give the cells that were written, in the rows that held them."""

import csv
import io
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logitlab.data.formats.locator import locate_table
from logitlab.data.formats.raw_table import Percent, ReadOptions
from logitlab.data.formats.reading import read_cells
from logitlab.errors import UserError

CASES = Path(__file__).parents[2] / "cases"


def read_case(name, file="train.csv", **options):
    target = json.loads((CASES / name / "case.json").read_bytes())["target"]
    return read_cells(CASES / name / file, ReadOptions((target,), **options))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")

    def read(text, wanted=("y",), name="a.txt", **options):
        (folder / name).write_bytes(text.encode())
        return read_cells(folder / name, ReadOptions(wanted, **options)).frame

    return read


def test_json_is_refused_by_its_name(read):
    with pytest.raises(UserError, match=r"a\.jsonl is JSON"):
        read('{"x": 1, "y": 0}\n{"x": 2, "y": 1}\n', name="a.jsonl")


def test_unnamed_trailing_columns():
    cells = read_case("unnamed-trailing-columns")
    assert list(cells.frame) == ["label", "message"]
    assert cells.frame.label.value_counts().to_dict() == {"spam": 123, "ham": 277}
    assert "no name" in cells.notes[0]


@pytest.mark.parametrize(
    ("file", "rows"), [("train.csv", 400), ("mail.csv", 40), ("late-quote.tsv", 357)]
)
def test_separator_inside_cells(file, rows):
    assert read_case("separator-inside-cells", file).frame.shape == (rows, 2)


def test_spaces_arff_and_no_header_give_the_same_marks():
    expected = pd.read_csv(CASES / "no-header-row/train.csv", header=None).to_numpy().tolist()
    numbered = read_case("no-header-row", header=False).frame
    assert list(numbered) == ["column_1", "column_2", "column_3"]
    spaced = read_case("space-separated", "train.txt").frame
    arff = read_case("arff-file", "train.arff").frame.replace({"yes": "1", "no": "0"})
    for frame in numbered, spaced, arff:
        assert frame.astype(float).to_numpy().tolist() == expected


@pytest.mark.parametrize("target", ["1", "3"])
def test_a_first_row_of_data_is_never_taken_for_the_header(target):
    with pytest.raises(UserError, match=r"data\.header=false"):
        read_cells(CASES / "no-header-row/train.csv", ReadOptions((target,)))


def test_another_code_page():
    assert "Москва" in set(read_case("another-code-page").frame.city)


EXPORTS = {
    "runs of spaces": '  x   town  y \n1.5  "New York"  no\n 22 Rome   yes  \n',
    "write.table": '"x" "town" "y"\n"1" 1.5 "New York" "no"\n"2" 22 "Rome" "yes"\n',
    "write.table with tabs": "x\ttown\ty\nA\t1.5\tNew York\tno\nB\t22\tRome\tyes\n",
    "write.csv2": '"";"x";"town";"y"\n"1";1.5;"New York";"no"\n"2";22;"Rome";"yes"\n',
    "padded quotes": 'x, town, y\n1.5, "New York", no\n22, "Rome", yes\n',
    "qualtrics": 'x,town,y\nAge?,"Where,\nnow?",Ill?\n'
    + ",".join(['"{""ImportId"":""QID1""}"'] * 3)
    + "\n1.5,New York,no\n22,Rome,yes\n",
    "surveymonkey": "Respondent ID,Collector ID,x,town,y\n,,Open-Ended Response,Response,Response\n"
    "7,1,1.5,New York,no\n8,1,22,Rome,yes\n",
}


@pytest.mark.parametrize("for_scoring", [False, True])
@pytest.mark.parametrize("name", EXPORTS)
def test_an_export(name, for_scoring, read):
    frame = read(EXPORTS[name], for_scoring=for_scoring)[["x", "town", "y"]]
    assert frame.to_numpy().tolist() == [["1.5", "New York", "no"], ["22", "Rome", "yes"]]


def test_the_parts_of_a_survey_question_are_named(read):
    frame = read("Respondent ID,Collector ID,Pets,,y\n,,Cat,Dog,Response\n1,1,Cat,,no\n")
    assert list(frame)[2:] == ["Pets - Cat", "Pets - Dog", "y"]


def test_arff_quotes_and_comments(read):
    head = "@RELATION r\n@attribute 'a b' string\n@ATTRIBUTE y {0,1}\n@data\n% none\n"
    frame = read(head + '\'it\\\'s, "so"\', 1\n\n"b c",0\n?,1\n', name="a.arff")
    assert frame.to_dict("list") == {"a b": ['it\'s, "so"', "b c", "?"], "y": ["1", "0", "1"]}


def test_a_separator_that_is_set_wins(read):
    assert read("a,b:y\n1,2:no\n", separator=":").to_dict("list") == {"a,b": ["1,2"], "y": ["no"]}


def test_each_row_to_score_is_a_row(read):
    text = "r,a,b\nGood,unknown,pending\nPoor,6,3\n,,\n\nr,a,b\nGood,4,2\nPoor,3,2\nAverage,5,2\n"
    assert list(read(text, ("r", "a", "b"), for_scoring=True).index) == [1, 2, 3, 6, 7, 8]
    assert list(read("a\n1\n\n2,5\n\n", ("a",), for_scoring=True).a) == ["1", "", "2,5"]
    with pytest.raises(UserError, match="row 1 has 3 cells"):
        read("a,b\n1,5,2\n", ("a", "b"), for_scoring=True, width=3)


@pytest.mark.parametrize("text", ["no,5,6\n", "5,6\n", "column_3,column_2\n6,5\n"])
def test_a_model_without_a_header_scores_with_or_without_the_target(text, read):
    frame = read(text, ("column_2", "column_3"), label="column_1", for_scoring=True, width=3)
    assert frame[["column_2", "column_3"]].to_numpy().tolist() == [["5", "6"]]


def test_a_sheet_keeps_its_cells():
    rows = [["Title", "", ""], ["", 2024.0, "y"], ["", Percent(0.5), 1], ["", "Total", 1]]
    frame = locate_table(rows, "a.xlsx", ReadOptions(("y",))).frame
    assert frame.to_dict("list") == {"2024": [0.5], "y": [1]}
    assert isinstance(frame["2024"][1], Percent)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.text('ab1 ,;|"\n', max_size=5), min_size=2, max_size=2), min_size=1),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(read, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["x", "y"], *rows * 40])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("logitlab.data.formats.locator.rows_at_a_time", lambda *_: 30)
        frame = read(text.getvalue(), ("x", "y"), for_scoring=True)
    assert frame.to_numpy().tolist() == rows * 40
    assert list(frame.index) == list(range(1, len(frame) + 1))


def test_a_file_that_only_names_its_separator_is_empty(read):
    with pytest.raises(UserError, match="is empty"):
        read("sep=;\n", header=False)


def test_a_code_page_is_noted_only_if_it_was_guessed():
    assert "1251" in read_case("another-code-page").notes[0]
    assert not read_case("another-code-page", encoding="cp1251").notes
