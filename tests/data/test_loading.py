"""A file as people really save it gives the table that a clean one gives."""

import gzip
import unicodedata

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import defaults, patients

from logitlab.data.loading import read_table
from logitlab.errors import UserError

FRAME = patients(60).assign(
    coût=lambda frame: (frame.dose * 731.7 - 2500).round(2),
    ward=lambda frame: frame.ward.replace({"east": "île, est", "west": 'the "west"'}),
)
CLEAN = FRAME.to_csv(index=False)


def read(path, target="ill", **data):
    return read_table(path, defaults().data.model_copy(update={"target": target, **data}), "impute")


def money(form, **options):
    return FRAME.assign(coût=FRAME.coût.map(form)).to_csv(index=False, **options)


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


TEXTS = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "sep line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "titles": "Ward survey, 2024\nOutcome,ill\n\n" + CLEAN,
    "padded titles": "Ward survey,,,,\n,,,,\n" + CLEAN + ",,,,\n",
    "two header rows": "About,,,Outcome,\n" + CLEAN,
    "units row": CLEAN.replace("\n", "\nyears,mg,,,EUR\n", 1),
    "full units row": CLEAN.replace("\n", "\n(years),(mg),name,yes/no,EUR\n", 1),
    "total row": CLEAN + "Total,300,,22,70000\n",
    "footnote": CLEAN + "\nSource: the ward\n",
    "blank rows": CLEAN.replace("\n", "\n\n  \n", 5),
    "joined files": CLEAN + CLEAN.splitlines()[0] + "\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "stray spaces": CLEAN.replace(",yes,", ", yes ,").replace("age,", " age ,"),
    "upper-case names": CLEAN.replace("ill", "ILL", 1),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "thousands commas": money("{:,.2f}".format),
    "thousands points": money(german, sep=";", decimal=","),
    "thousands spaces": money(lambda v: f"{v:,.2f}".replace(",", "\N{NARROW NO-BREAK SPACE}")),
    "currency": money(lambda v: f"{'-' * (v < 0)}${abs(v):,.2f}"),
    "unit": money("{} EUR".format),
    "brackets": money(lambda v: f"({-v})" if v < 0 else v),
    "minus sign": money(lambda v: str(v).replace("-", "\N{MINUS SIGN}")),
    "exponents": money("{:.8E}".format),
}
FILES = {name: ("a.csv", text.encode()) for name, text in TEXTS.items()}
FILES |= {e: ("a.txt", CLEAN.encode(e)) for e in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")}
FILES["gzip"] = ("a.CSV.GZ", gzip.compress(CLEAN.encode()))


def assert_is_the_frame(table):
    assert table.features.astype({"ward": str}).to_dict("list") == FRAME.drop(
        columns="ill"
    ).to_dict("list")
    assert list(table.y) == list(FRAME.ill == "yes")


@pytest.mark.parametrize("name", FILES)
def test_a_text_file(name, tmp_path):
    (tmp_path / FILES[name][0]).write_bytes(FILES[name][1])
    assert_is_the_frame(read(tmp_path / FILES[name][0]))


def test_parquet_a_workbook_and_a_folder(tmp_path):
    FRAME.astype({"ward": "category"}).to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=2)
    (tmp_path / "parts").mkdir()
    FRAME[:30].to_parquet(tmp_path / "parts/1.parquet")
    FRAME[30:].iloc[:, ::-1].to_csv(tmp_path / "parts/2.csv", index=False)
    for name in ("a.parquet", "a.xlsx", "parts"):
        assert_is_the_frame(read(tmp_path / name))


def test_pieces_join_up_and_a_late_accent_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr("logitlab.data.formats.locator.rows_at_a_time", lambda *_: 1000)
    frame = patients(9000)
    frame.loc[8990:, "ward"] = "île"
    frame.to_csv(tmp_path / "a.csv", index=False, encoding="cp1252")
    table = read(tmp_path / "a.csv")
    assert list(table.features.ward) == list(frame.ward)
    assert list(table.features.index) == list(range(1, 9001))


def test_tab_separated_text_may_hold_stray_quotes(tmp_path):
    lines = [f'{"no" if i % 2 else "yes"}\t"so he said {i} and went far away' for i in range(40)]
    (tmp_path / "a.tsv").write_text("\n".join(["ill\tnote", *lines]))
    assert len(read(tmp_path / "a.tsv")) == 40


BAD = {
    "is empty": b" \n",
    "no rows": b"age,ill\n",
    "binary": np.random.default_rng(0).bytes(5000),
    "row 60 has 2 cells": CLEAN[: CLEAN.rindex("\n", 0, -1) + 6].encode(),
    "not closed": CLEAN.encode() + b'1,2,"ea',
    "row 1 has 6 cells": CLEAN.replace("\n", "\n1,2,3,east,no,4\n", 1).encode(),
    'more than one column "age"': CLEAN.replace("dose", "age").encode(),
    "limit is 20,000": b",".join(b"c%d" % i for i in range(20_001)) + b"\n" + b"1," * 20_000 + b"1",
    "data.decimal=comma": b"a;ill\n1.234;yes\n2.500;no\n750;no\n",
    "mixes both": b'a,ill\n1.5,yes\n"2,5",no\n"1,250",no\n',
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_or_ambiguous_file_is_refused_with_its_cause(cause, tmp_path):
    (tmp_path / "a.csv").write_bytes(BAD[cause])
    with pytest.raises(UserError, match=cause):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx"])
def test_a_truncated_file_is_refused(name, tmp_path):
    path = tmp_path / name
    {".gz": FRAME.to_csv, ".parquet": FRAME.to_parquet, ".xlsx": FRAME.to_excel}[path.suffix](path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match=name):
        read(path)


def test_a_label_is_not_taken_for_the_header(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(UserError, match='no column "yes"'):
        read(tmp_path / "a.csv", "yes")


def test_the_settings_settle_what_the_file_cannot(tmp_path):
    (tmp_path / "a.csv").write_bytes("доза;ill\n1.234;yes\n2.500;no\n".encode("cp1251"))
    table = read(tmp_path / "a.csv", decimal="comma", encoding="cp1251")
    assert list(table.features["доза"]) == [1234, 2500]


def test_too_large_a_file_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("logitlab.memory.memory_limit", lambda: 1000)
    monkeypatch.setattr("logitlab.data.loading.read_cells", None)
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(UserError, match="compute=dask"):
        read(tmp_path / "a.csv")


def test_a_folder_of_images_trains_and_is_scored(cli, tmp_path):
    rng = np.random.default_rng(0)
    for i in range(40):
        pixels = rng.integers(0, 100, (12, 8), dtype=np.uint8)
        pixels[slice(6) if i % 2 else slice(6, 12)] += 120
        folder = tmp_path / "pictures" / ("top" if i % 2 else "bottom")
        folder.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(pixels).convert(["L", "RGB", "RGBA"][i % 3])
        image.resize((16, 24) if i == 7 else (8, 12)).save(folder / f"{i}.PNG")
    (tmp_path / "pictures/top/.DS_Store").write_text("")
    cli.fit("pictures", "side", page=True)
    assert "Weight maps" in (tmp_path / "results/report.html").read_text(encoding="utf-8")
    scored = cli.predict("pictures")
    assert list(scored.prediction) == list(scored.side) == ["bottom"] * 20 + ["top"] * 20


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["España", "Francia"]),
        ("cp1252", ["città", "paese"]),
        ("cp1252", ["£5 fee", "free"]),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk"]),
        ("cp1254", ["İstanbul", "Muğla", "Eskişehir"]),
    ],
)
def test_a_few_accents_are_read_rightly_or_stop_the_run(encoding, words, tmp_path):
    frame = patients(200).assign(ward=np.resize(words, 200))
    frame.to_csv(tmp_path / "a.csv", index=False, encoding=encoding)
    try:
        table = read(tmp_path / "a.csv")
    except UserError as error:
        assert "data.encoding" in str(error)
        table = read(tmp_path / "a.csv", encoding=encoding)
    assert list(table.features.ward) == list(frame.ward)


def test_a_file_with_no_header_is_scored_with_or_without_its_target(cli):
    frame = patients()[["ill", "age", "dose", "ward"]]
    frame.to_csv("a.csv", index=False, header=False)
    frame.drop(columns="ill").to_csv("b.csv", index=False, header=False)
    cli.fit("a.csv", "column_1", "data.header=false", "data.exclude=[column_4]")
    assert list(cli.predict("b.csv").probability_yes) == list(cli.predict("a.csv").probability_yes)
