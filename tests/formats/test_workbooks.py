import base64
import io
import zipfile

import pytest
import xlsxwriter
import xlwt
from matplotlib.image import imsave

import cat_engine as cat
from cat_engine.formats.notation import Unsupported
from cat_engine.formats.tables import read_table, stored, workbooks, xlsx_parts
from cat_engine.formats.tables.number_formats import formatted
from cat_engine.formats.tables.shown import as_shown

HEADER = ["id", "question", "option_a", "option_b", "key", "b"]


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (-1 / 3, "General", "-0.3333333333"),
        (100.0, "General", "100"),
        (6.02e30, "General", "6.02E+30"),
        (0.00001, "@", "0.00001"),
        (0.125, "0%", "13%"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", ".5"),
        (7, "000", "007"),
        (-2.5, '"$"#,##0.00', "-$2.50"),
        (-1234.5, r'"$"#,##0.00_);[Red]\("$"#,##0.00\)', "($1,234.50)"),
        (0, '_($* #,##0_);_($* (#,##0);_($* "-"_);_(@_)', "$-"),
        (1234.5, r"#,##0.00\ [$€-407]", "1,234.50 €"),
        (12, '0" cm"', "12 cm"),
        (1 / 3, "# ?/?", "1/3"),
        (1.3, "# ?/?", "1 1/3"),
        (2.5, r"#\ ??/??", "2 1/2"),
        (2.5, "?/4", "10/4"),
        (99999, "0.00E+00", "1.00E+05"),
        (45293, "d-mmm", "2-Jan"),
        (45293, "[$-409]dddd, mmmm d, yyyy;@", "Tuesday, January 2, 2024"),
        (45293.75, "m/d/yy h:mm", "1/2/24 18:00"),
        (0.5625, "h:mm AM/PM", "1:30 PM"),
        (1.5, "[h]:mm:ss", "36:00:00"),
        (90.5 / 86400, "mm:ss.0", "01:30.5"),
    ],
)
def test_a_number_as_its_format_shows_it(value, code, shown):
    assert formatted(value, code) == shown


@pytest.mark.parametrize("code", ["[>9]0;0.0", "000-0000", "0.0,", "[$-40C]mmmm", "[DBNum1]0"])
def test_a_format_that_is_not_known_is_not_guessed(code):
    with pytest.raises(Unsupported):
        formatted(12, code)


def picture():
    imsave(image := io.BytesIO(), [[0, 1]], format="png")
    return {"image_data": image}


def workbook(path, change):
    """Three questions, from cell B2."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Items")
        sheet.write_row("B2", HEADER)
        for n in (3, 4, 5):
            sheet.write_row(f"B{n}", [n, f"Question {n}", 1, 2, "A", 0])
        change(book, sheet)
    return path


def shown(path):
    table, lacking = as_shown(read_table(path), HEADER[1:5])
    return [table.text(column).to_list() for column in HEADER], lacking


def test_questions_are_shown_and_parameters_are_stored(tmp_path):
    def change(book, sheet):
        style = book.add_format
        raised, bold = style({"font_script": 1}), style({"bold": True})
        sheet.write_rich_string("C3", "10", raised, "2", " is ", bold, "not", "?")
        sheet.write_row("D3", [0.25, 0.5], style({"num_format": "0%", "bold": True}))
        sheet.write_row("D4", [True, 0.5625], style({"num_format": 18}))
        sheet.merge_range("C4:C5", "Shared")
        for cell in ("B3", "G3"):
            sheet.write(cell, 0.123456789012, style({"num_format": "0.0"}))

    (ids, stems, first, second, _, b), lacking = shown(workbook(tmp_path / "t.xlsx", change))
    assert stems == ["10² is *not*?", "Shared", "Shared"] and not lacking
    assert (first, second) == (["25%", "TRUE", "1"], ["50%", "1:30 PM", "2"])
    assert ids[0] == b[0] == "0.123456789012"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            lambda b, s: s.write("D4", "p", b.add_format({"font_name": "Symbol"})),
            "text in the font Symbol in cell D4",
        ),
        (
            lambda b, s: s.write("E4", 1, b.add_format({"num_format": "00-00"})),
            "the number format 00-00 in cell E4",
        ),
    ],
)
def test_what_text_cannot_show_is_named_by_cell(tmp_path, change, reason):
    assert shown(workbook(tmp_path / "t.xlsx", change))[1] == {1: reason}


DOT = {"description": "A dot"}


@pytest.mark.parametrize(
    "put",
    [
        lambda s: s.embed_image("H4", "p.png", picture() | DOT),
        lambda s: s.insert_image("H4", "p.png", picture() | DOT | {"y_scale": 100}),
        lambda s: s.insert_image("C3", "p.png", picture() | DOT | {"y_scale": 15, "y_offset": 18}),
    ],
)
def test_a_picture_in_or_over_a_row_is_its_questions(tmp_path, put):
    bank = cat.load_bank(workbook(tmp_path / "t.xlsx", lambda _, sheet: put(sheet)), 1)
    uri = "data:image/png;base64," + base64.b64encode(picture()["image_data"].getvalue()).decode()
    assert [(item.picture, item.alt) for item in bank] == [("", ""), (uri, "A dot"), ("", "")]
    cat.save_bank(bank, tmp_path / "again.xlsx")
    assert cat.load_bank(tmp_path / "again.xlsx").items == bank.items


@pytest.mark.parametrize(
    ("put", "reason"),
    [
        (lambda s: s.insert_image("H4", "p.png", picture()), "row 4, column alt: .*no alt text"),
        (lambda s: s.embed_image("D4", "p.png", picture()), "as an option at cell D4: 4"),
        (lambda s: s.insert_textbox("H4", "x", {"height": 9}), "a shape.* at cell H4: 4"),
        (
            lambda s: s.insert_image("H4", "p.png", picture() | {"y_scale": 20, "y_offset": 10}),
            "over several rows.* at cell H4: 4, 5",
        ),
    ],
)
def test_a_question_whose_picture_is_in_doubt_is_left_out_only_on_request(tmp_path, put, reason):
    def change(book, sheet):
        put(sheet)
        sheet.write_row("D3", [0.25, 0.5, 0.5], book.add_format({"num_format": "0%"}))

    path = workbook(tmp_path / "t.xlsx", change)
    with pytest.raises(cat.InputError, match=reason):
        cat.load_bank(path, 1)
    with pytest.warns(UserWarning, match="left them out"):
        bank = cat.load_bank(path, 1, skip_unsupported=True)
    assert ("4" in bank, bank["3"].options, bank["3"].key) == (False, ("25%", "50%"), "B")


def test_a_logo_draws_a_warning_and_a_note_nothing(tmp_path):
    def change(_, sheet):
        sheet.insert_image("A1", "p.png", picture())
        sheet.write_comment("C3", "Check this")

    with pytest.warns(UserWarning, match="beside no question is left out, at A1"):
        assert len(cat.load_bank(workbook(tmp_path / "t.xlsx", change), 1)) == 3


def test_only_an_error_on_the_sheet_that_is_read_matters(tmp_path):
    def change(book, _):
        book.add_worksheet("Notes").write_formula("A1", "=1/0", None, "#DIV/0!")

    path = workbook(tmp_path / "t.xlsx", change)
    assert len(read_table(path)) == len(read_table(f"{path}#Items")) == 3
    with pytest.raises(cat.InputError, match="cell A1: the formula gives the error #DIV/0!"):
        read_table(f"{path}#Notes")


def test_a_formula_without_its_result_is_no_blank(tmp_path):
    path = workbook(tmp_path / "t.xlsx", lambda _, s: s.write_formula("G4", "=1/4", None, ""))
    with pytest.raises(cat.InputError, match="cell G4: the formula was saved without its result"):
        read_table(path)


def test_shared_text_is_counted_at_every_use(tmp_path, monkeypatch):
    path = workbook(tmp_path / "t.xlsx", lambda _, s: s.write_column("C3", ["x" * 1000] * 20))
    monkeypatch.setattr(xlsx_parts, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(cat.InputError, match="MB of text"):
        read_table(path)


def test_an_xls_reads_alike(tmp_path):
    book = xlwt.Workbook()
    sheet, percent = book.add_sheet("Items", cell_overwrite_ok=True), xlwt.easyxf("", "0%")
    for row, cells in enumerate([HEADER, [7, "", 0, "x", "A", 1 / 3], [8, "?", 1, 2, "B", 0]], 1):
        for column, cell in enumerate(cells, 1):
            sheet.write(row, column, cell)
    sheet.write_rich_text(2, 2, ["H", ("2", xlwt.easyfont("escapement subscript")), "O"])
    sheet.write(2, 3, 0.25, percent)
    book.save(path := tmp_path / "t.xls")
    columns, lacking = shown(path)
    assert [column[0] for column in columns] == ["7", "H₂O", "25%", "x", "A", repr(1 / 3)]
    assert not lacking
    sheet.row(3).set_cell_error(6, "#REF!")
    book.save(path)
    with pytest.raises(cat.InputError, match="cell G4: the formula gives the error #REF!"):
        read_table(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(cat.InputError, match="cannot be read as a workbook"):
        read_table(path)


def test_a_large_sheet_is_read_in_pieces(tmp_path, monkeypatch):
    def change(book, sheet):
        sheet.write("D5", 0.25, book.add_format({"num_format": "0%"}))
        sheet.write_rich_string("C4", "10", book.add_format({"font_script": 1}), "2")
        sheet.merge_range("E3:E4", "both")
        sheet.write_formula("G5", "=x", None, "#NULL!")  # SPSS's blank.

    whole = shown(path := workbook(tmp_path / "t.xlsx", change))
    assert whole[0][1:4] == [
        ["Question 3", "10²", "Question 5"],
        ["1", "1", "25%"],
        ["both", "both", "2"],
    ]
    assert whole[0][5] == ["0", "0", ""]
    monkeypatch.setattr(xlsx_parts, "PIECE_BYTES", 10)
    monkeypatch.setattr(stored, "BATCH_CELLS", 1)
    assert shown(path) == whole


def test_a_merged_cell_is_in_each_row_that_has_anything(tmp_path):
    def change(_, sheet):
        sheet.write_row("H2", ["c", "content"])
        sheet.merge_range("H3:H4", 0.25)
        sheet.merge_range("I4:I9", "algebra")

    bank = cat.load_bank(workbook(tmp_path / "t.xlsx", change), 1)
    assert [(i.c, i.content) for i in bank] == [(0.25, ""), (0.25, "algebra"), (0, "algebra")]


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#NAME?", "#NUM!"])
def test_an_error_is_named_in_any_batch(tmp_path, monkeypatch, error):
    monkeypatch.setattr(stored, "BATCH_CELLS", 7)
    path = workbook(tmp_path / "t.xlsx", lambda _, s: s.write_formula("E5", "=x", None, error))
    with pytest.raises(cat.InputError, match=f"cell E5: the formula gives the error {error}"):
        read_table(path)


def test_values_are_spelled_as_in_the_first_release_since_fingerprints_hold_them(tmp_path):
    spellings = {
        "2024-01-02 00:00:00": (45293, "yyyy-mm-dd"),
        "2024-01-02 18:01:46.661": (45293.7512345, "yyyy-mm-dd hh:mm"),
        "1899-12-31 00:01:30": (90 / 86400, "mm:ss"),
        "1900-01-01 12:00:00": (1.5, "[h]:mm"),
        "12345678901234500": (12345678901234500, "0"),
        "-0.00000015": (-1.5e-7, "General"),
        "1e-12": (1e-12, "General"),
        "true": (True, "General"),
    }

    def change(book, sheet):
        for column, (value, code) in enumerate(spellings.values(), 7):
            sheet.write(1, column, f"own_{column}")
            sheet.write(2, column, value, book.add_format({"num_format": code}))

    bank = cat.load_bank(workbook(tmp_path / "t.xlsx", change), 1, columns="a=none,c=none")
    assert list(bank["3"].attributes.values()) == list(spellings)


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))
    return path


@pytest.mark.parametrize("stated", [b'"B2:XFC5000"', b'"A1"'])
def test_a_stray_cell_is_refused_before_its_sheet_is_loaded(tmp_path, monkeypatch, stated):
    path = workbook(tmp_path / "t.xlsx", lambda _, sheet: sheet.write("XFC5000", "x"))
    monkeypatch.delattr(workbooks.calamine.CalamineWorkbook, "get_sheet_by_name")
    with pytest.raises(cat.InputError, match="'Items' has 5,000 rows by 16,383 columns"):
        read_table(rewritten(path, b'"B2:XFC5000"', stated))


def test_a_sheet_that_understates_its_size_is_refused_too(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        book.add_worksheet().write_row("XFC5000", ["id", "b"])
    with pytest.raises(cat.InputError, match="5,000 rows by 16,384 columns"):
        read_table(rewritten(path, b'"XFC5000:XFD5000"', b'"A1:B2"'))


def test_formatting_and_other_sheets_do_not_count_towards_the_size(tmp_path):
    def change(book, sheet):
        sheet.write_blank("XFD5000", None, book.add_format({"bold": True}))
        book.add_worksheet("Notes").write("XFD5000", "x")

    assert len(read_table(f"{workbook(tmp_path / 't.xlsx', change)}#Items")) == 3


def test_a_zip_file_whose_times_disagree_is_read(tmp_path):
    content = bytearray((path := workbook(tmp_path / "t.xlsx", lambda *_: None)).read_bytes())
    for member in zipfile.ZipFile(io.BytesIO(content)).infolist():
        content[member.header_offset + 10] ^= 1  # Two seconds, in the first of its two records.
    path.write_bytes(content)
    assert len(read_table(path)) == 3
