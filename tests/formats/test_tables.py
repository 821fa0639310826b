"""One table, saved in the ways that people save it."""

import csv
import datetime
import io
import json
import os
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from cat_engine import InputError
from cat_engine.formats.tables import delimited, read_table, reading

CLEAN = "id,b,note\n007,-0.5,José\n08,1.25,NA\n1/2,2,€\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def assert_clean(table):
    assert table.text(table.id_column()).to_list() == ["007", "08", "1/2"]
    assert table.numbers(table.require("b")).tolist() == [-0.5, 1.25, 2]
    assert table.text(table.require("note")).to_list() == ["José", "NA", "€"]


VARIANTS = {
    "semicolons": SEMICOLONS,
    "fenced": f"```csv\n{CLEAN}```\n",
    "sep line": "sep=;\n" + SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "blanks": "  " + CLEAN.replace(",", "   "),
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "upper case": CLEAN.replace("id,b,note", "ID,B,Note"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace("José", ' "José" '),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Bank of May, 2026\nby the office,,\n\n" + CLEAN,
    "comment": "# made by a script, twice\n" + CLEAN,
    "numpy header": "# " + CLEAN,
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "offset": "".join(f",,{line}\n" for line in CLEAN.splitlines()),
    "write.csv": CLEAN.replace("id,b,note", '"","b","note"'),
    "write.table": CLEAN.replace("id,b,note", '"b","note"').replace(",", " "),
    "pandas index": ",id,b,note\n0,007,-0.5,José\n1,08,1.25,NA\n2,1/2,2,€",
    "minus sign": CLEAN.replace("-", "−"),
    "excel text": CLEAN.replace("007", '="007"'),
    "json rows": json.dumps(list(csv.DictReader(io.StringIO(CLEAN)))),
    "json lines": "\n".join(map(json.dumps, csv.DictReader(io.StringIO(CLEAN)))),
    "json columns": '{"id":["007","08","1/2"],"b":[-0.5,1.25,2],"note":["José","NA","€"]}',
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_ordinary_spelling_gives_the_same_table(saved, variant):
    assert_clean(read_table(saved(VARIANTS[variant])))


def test_frames_workbooks_and_parquet_give_it_too(saved, tmp_path):
    frame = pl.read_csv(CLEAN.encode(), schema_overrides={"id": pl.String})
    frame.write_parquet(tmp_path / "t.parquet")
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Cover").write("A1", "Read me")
        sheet = book.add_worksheet("Items")
        sheet.write("A1", "A title")
        for row, cells in enumerate([frame.columns, *frame.rows()], 2):
            sheet.write_row(row, 1, cells)
    pandas = pd.DataFrame(frame.to_dict(as_series=False))
    files = [tmp_path / "t.parquet", tmp_path / "t.xlsx", f"{tmp_path}/t.xlsx#Items"]
    for source in (frame, frame.lazy(), pandas, pandas.set_index("id"), frame.to_dicts(), *files):
        assert_clean(read_table(source))
    assert read_table(files[1]).rows.tolist() == [4, 5, 6]


def test_a_pipe_can_be_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(CLEAN, "utf-8")).start()
    assert_clean(read_table(pipe))


def test_encoding_overrides_the_guess(saved):
    path = saved("id,b\nŁódź,1\n".encode("cp1250"))
    assert read_table(path, "cp1250").text("id")[0] == "Łódź"
    with pytest.raises(InputError, match="not utf-8 text; give its own as `encoding=`"):
        read_table(path, "utf-8")
    with pytest.raises(InputError, match="no encoding 'klingon'"):
        read_table(path, "klingon")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,b\n", "has no rows"),
        ("id,b,b\nx,1,2\n", "two columns named 'b'"),
        ("id,b\nx,1\n\ny,0,5\n", "row 4: there are 3 cells for 2 columns"),
        ("b\n0,5\n1,2\n", "row 2: there are 2 cells for 1 columns"),
        ('id,b\nx,1\n"y,2\nz,3\n', "row 3: a cell starts with a quote"),
        ("id,b,,c\nx,1,stray,2\n", "row 2, column 3: 'stray' is in a column without a name"),
        ("Title\n\nid,b\nx,1\n\ny,one\n", "row 6, column b: 'one' is not a number"),
        ("id,b\nx,inf\n", "'inf' is not a number"),
        ("id,b\nx,NA\n", "row 2, column b: a number is missing"),
        ('id,b\nx,"1,234"\n', "decimals or thousands"),
        ("id;b\nx;0,5\ny;1.234\n", "decimals or thousands"),
        ("1 0 1 1\n1 1 0\n0 0 1 1\n", "row 2: a cell is missing"),
        ('[{"b": 1, "b": 2}]', "the key 'b' twice"),
        ('[{"b": 1, "\\ud800": 2}]', "half of a character"),
        ("[" * 100_000, "nested too deeply"),
        (b"<stata_dta><header>\0", "is a Stata file"),
        (b"RDX3\nX\n\0\0", "is an R workspace"),
        (b"\0" * 12 + b"\xc2\xea", "is a SAS file"),
        ("<html><table><tr><td>id", "is HTML or XML"),
        ("id,b\n".encode("utf-16-le"), '`encoding="utf-16-le"`'),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_read_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content)).numbers("b")


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("id;b\nx;1,234\n", [1.234]),
        ("id;b\nx;1.234\n", [1.234]),
        ('id,b\nx,"1,234"\ny,"0,5"\n', [1.234, 0.5]),
        ('id,b\nx,"1,234.5"\ny,1e-2\n', [1234.5, 0.01]),
        ("id;b\nx;1.234,5\ny;12 345,5\n", [1234.5, 12345.5]),
    ],
)
def test_decimal_marks_follow_the_rest_of_the_table(saved, content, values):
    assert read_table(saved(content)).numbers("b").tolist() == values


def test_dates_in_peoples_spellings():
    cells = ["2004-03-25", "25/03/2004", "25.3.2004", "25 Mar 2004", "March 25th, 2004", "20040325"]
    cells += ["2004-03-25 00:00:00", "2004/03/25", "25MAR2004", datetime.date(2004, 3, 25)]
    assert set(read_table({"born": cells}).dates("born")) == {np.datetime64("2004-03-25")}


def test_day_and_month_are_never_guessed():
    table = read_table({"born": ["01/02/2004", "03/03/2004"]})
    with pytest.raises(InputError, match=r"row 1, column born: '01/02/2004' .* `date_order="):
        table.dates("born")
    assert str(table.dates("born", "dmy")[0]) == "2004-02-01"
    assert str(table.dates("born", "mdy")[0]) == "2004-01-02"
    assert str(read_table({"born": ["01/02/2004", "12/31/2004"]}).dates("born")[0]) == "2004-01-02"
    for cells in (["13/01/2004", "01/13/2004"], ["01/02/04"], ["2004-02-30"], ["May 2004"]):
        with pytest.raises(InputError, match="is not a date"):
            read_table({"born": cells}).dates("born")


def test_a_workbook_cannot_hide_an_error_or_exhaust_memory(tmp_path):
    def workbook(change):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["b", "c"])
            sheet.write_row(1, 0, [1, 0.2])
            change(sheet)
        return tmp_path / "t.xlsx"

    with pytest.raises(InputError, match="cell B2: the formula gives the error #REF!"):
        read_table(workbook(lambda sheet: sheet.write_formula("B2", "=Z9", None, "#REF!")))
    with pytest.raises(InputError, match=r"16,384 columns, .* delete any stray cell"):
        read_table(workbook(lambda sheet: sheet.write("XFD5000", 1)))


def test_a_table_past_the_limits_is_refused(saved, monkeypatch):
    with pytest.raises(InputError, match="100,000 columns"):
        read_table(saved(",".join(f"c{n}" for n in range(100_001)) + "\n"))
    monkeypatch.setattr(reading, "MAX_CELLS", 8)
    with pytest.raises(InputError, match="past the limit"):
        read_table(saved(CLEAN))


@given(
    st.lists(st.lists(st.text('ab1 ,;"\né', max_size=6), min_size=2, max_size=2), max_size=12),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 60),
)
def test_batches_of_any_size_read_what_python_wrote(rows, quoting, size):
    rows = [[f"r{n}", *row] for n, row in enumerate([["x", "y"]] * 100 + rows)]
    text = io.StringIO()
    csv.writer(text, quoting=quoting, lineterminator="\n").writerows([["id", "u", "v"], *rows])
    text.seek(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_HEAD_CHARACTERS", size)
        patch.setattr(delimited, "BATCH_CHARACTERS", size)
        batches = list(delimited.read_delimited(text, "t"))
    table = type(batches[0]).joined(batches)
    assert table.rows.tolist() == list(range(2, len(rows) + 2))
    read = zip(*(table.text(column) for column in table.columns), strict=True)
    assert list(map(list, read)) == [[cell.strip() for cell in row] for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "theta\tid\n0.5\tann\n0.5\tTotal\n",
        "who;x;y\nann;1;0,5\n mean: ;1;#DIV/0!\n;;\n",
        ",id,theta\n0,ann,0.5\n1,Grand total,0.5\n",
    ],
)
def test_a_row_of_totals_is_no_person(saved, text):
    with pytest.raises(InputError, match=r"row 3, column .*delete that row"):
        read_table(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "id,stem,b\nmode,What is the mode?,0\nmean,What is the mean?,1\n",
        "scale,score,percentile\ntotal,1,25\ntotal,2,75\n",
        "id,level,b\n1,easy,-1\n2,average,0\n",
    ],
)
def test_a_row_may_be_about_a_total(saved, text):
    assert len(read_table(saved(text))) == 2


def test_an_item_may_be_called_mean(saved):
    assert len(read_table(saved("id,b\nmean,0\nmode,1\n"))) == 2
    assert len(read_table(saved("id,b\nmode,0\nmean,1\n"), of_items=True)) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_accent_may_come_late(saved, encoding):
    text = "id,b\n" + "someone,0.25\n" * 100_000 + "José,1\n"
    assert read_table(saved(text.encode(encoding))).text("id")[-1] == "José"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Muñoz"),
        ("cp1252", "Michèle"),
        ("cp1252", "What is x² when x = 3?"),
        ("cp1252", "It’s 3 × 4 ÷ 2, or £6"),
        ("cp1252", "Søren Åberg’s cube holds 8 cm³ at 20 °C"),
        ("cp1251", "Какая из следующих дробей наибольшая?"),
        ("cp932", "次のうち最も大きい数はどれですか"),
        ("gb18030", "下列哪一个数是最大的"),
        ("cp949", "다음 중 가장 큰 수는 무엇입니까"),
        ("utf-16", "Иванов"),
    ],
)
def test_the_code_pages_of_windows_are_detected(saved, encoding, text):
    rows = "id;stem\r\n" + "x;plain\r\n" * 50 + f"y;{text}\r\n"
    assert read_table(saved(rows.encode(encoding))).text("stem")[-1] == text


@pytest.mark.parametrize(
    ("encoding", "stem"),
    [
        ("cp1250", "Který z následujících zlomků je největší?"),
        ("cp1250", "Który z poniższych ułamków jest największy?"),
        ("cp1250", "Melyik a legnagyobb a következő törtek közül?"),
        ("cp1251", "Какая из следующих дробей наибольшая?"),
        ("big5", "下列哪一個分數是最大的"),
        ("cp1253", "Ποιο από τα παρακάτω κλάσματα είναι το μεγαλύτερο;"),
        ("cp1254", "Bir sınıfta 12 kız öğrenci vardır. Sınıfın yarısı kız ise kaç öğrenci vardır?"),
        ("cp1252", "¿Cuántos años tiene el niño más pequeño?"),
        ("cp1252", "Quelle est la première règle à connaître ?"),
        ("cp1252", "Qual das frações é a maior? Não use calculadora."),
        ("cp1252", "A cube holds 8 cm³ and costs £6. How long is its side?"),
    ],
)
def test_a_banks_sentences_tell_more_code_pages(saved, encoding, stem):
    rows = f'id,b,stem,option_a,option_b,key\r\nq1,0.5,"{stem}",1/2,1/3,A\r\n'
    assert read_table(saved(rows.encode(encoding)), of_items=True).text("stem")[0] == stem


def test_names_are_never_taken_for_central_european(saved):
    names = ["José Muñoz", "Begoña Peña", "Jesús Núñez", "Hélène Côté", "Søren Kjær"]
    for count in range(1, 6):
        rows = "id,q1\n" + "".join(f"{name},1\n" for name in names[:count])
        assert read_table(saved(rows.encode("cp1252"))).text("id").to_list() == names[:count]


@pytest.mark.parametrize("separator", ";\t|")
def test_commas_in_every_line_need_not_be_the_separator(saved, separator):
    rows = "id;b;name, first\nx;0,5;Lee, Ann\ny;1,5;Roe, Bo\n".replace(";", separator)
    assert read_table(saved(rows)).numbers("b").tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    ("content", "first_row"),
    [
        ("name;tags\nLee, Ann;a|b\nRoe, Bo;a|c\nDoe, Cy;b|c\n", ("Lee, Ann", "a|b")),
        ("0,5;-1,25\n1,5;0,75\n", ("0,5", "-1,25")),
    ],
)
def test_a_mark_inside_every_row_of_cells_does_not_split_them(saved, content, first_row):
    assert read_table(saved(content)).frame.row(0) == first_row
