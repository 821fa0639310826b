import json
import zipfile

import polars as pl
import pytest

from cat_engine import InputError
from cat_engine.formats.files import replacing
from cat_engine.formats.tables import read_table
from cat_engine.formats.tables.writing import write_table

RISKY = ["=1+1", "+SUM(A1)", "@x", "-x", "{=A1}", "'=already", "-5", "https://example.org"]
FRAME = pl.DataFrame({"=id": RISKY, "theta": [-1.5, float("nan")] * 4})


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "out.csv").touch(mode=0o600)
    write_table(FRAME, path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_input_is_never_overwritten_under_any_name(tmp_path):
    (path := tmp_path / "in.xlsx").write_text("mine")
    (link := tmp_path / "link.xlsx").symlink_to(path)
    for out, source in ((path, str(path)), (link, path), (path, link), (path, f"{path}#Items")):
        with pytest.raises(InputError, match="is an input"):
            write_table(FRAME, out, [None, "ABCD" * 200, source])
    assert path.read_text() == "mine"


@pytest.mark.parametrize(("name", "message"), [("x.doc", ".csv"), ("no/x.csv", "no folder")])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write_table(FRAME, tmp_path / name)


def test_formulas_stay_text_in_csv_and_read_back(tmp_path, capsys):
    write_table(FRAME, path := tmp_path / "t.csv")
    write_table(FRAME, "-")
    assert capsys.readouterr().out == path.read_text()
    assert path.read_text().split()[:5] == [
        *("'=id,theta", "'=1+1,-1.5", "'+SUM(A1),", "'@x,-1.5", "'-x,")
    ]
    assert "\n-5," in path.read_text()
    assert read_table(path).text("=id").to_list() == RISKY


def test_a_workbook_holds_no_formula_or_link(tmp_path):
    write_table(FRAME, path := tmp_path / "t.xlsx")
    sheet = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml").decode()
    assert "=1+1" in sheet and "<f" not in sheet and "hyperlink" not in sheet


def test_json_is_strict(tmp_path):
    write_table(FRAME, path := tmp_path / "t.json")
    assert json.loads(path.read_text())[1] == {"=id": "+SUM(A1)", "theta": None}


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(RISKY)])
def test_categories_are_written_as_their_text_is(tmp_path, kind):
    for rows in (FRAME, FRAME[-1]):
        write_table(rows, tmp_path / "text.csv")
        write_table(rows.cast({"=id": kind}), tmp_path / "categories.csv")
        assert (tmp_path / "categories.csv").read_text() == (tmp_path / "text.csv").read_text()
