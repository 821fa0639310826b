"""Damaged files give a result or a message, and nothing else. FUZZ_ROUNDS makes the run longer."""

import os
import random
import zipfile

import pytest

import cat_engine as cat
from cat_engine.api.banks import convert_bank
from cat_engine.formats.tables import read_table
from tests.formats.qti_samples import item, package, usage

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
PIECES = [*(bytes([byte]) for byte in b"\n\r\t ,;|\"'#.-=019Ae[]{}:<>/&()!\0\xff\xe9")]
PIECES += [b"", b"", b"NA", b"1e999", b"9" * 30, b"null", b"[]", b"{}", "²٣".encode(), b"\\ud800"]
BANK = "id,a,b,c,scaling,option_a,option_b,key\np,1.5,-0.5,.2,1,x,y,A\nq,1,0,0,1,u,v,v\n"
SMALL = cat.Bank(cat.Item(name, b=0, key="A", attributes={"N": n}) for n, name in enumerate("pqr"))


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4, 8])):
        start = rng.randrange(len(data) + 1)
        other = rng.randrange(len(data) + 1)
        piece = rng.choice([rng.choice(PIECES)] * 3 + [data[other : other + rng.randrange(30)]])
        data = data[:start] + piece + data[start + rng.choice([0, 1, 1, 3, 20, len(piece)]) :]
    return data


def bank(path):
    cat.check_bank(path, 1)
    cat.load_bank(path, 1)


def responses(path):
    cat.load_responses(path, blank="wrong")


def scores(path):
    cat.score(path, SMALL, blank="not-presented")


def key(path):
    cat.load_responses({"p": ["A"], "q": ["B"], "r": ["A"]}, key=path)


def dates(path):
    table = read_table(path)
    table.dates(table.columns[-1], blank=True)


def constraints(path):
    convert_bank(SMALL, path.with_suffix(".json"), path, path.with_suffix(".toml"))


SAMPLES = {
    "bank.csv": (bank, BANK),
    "matrix.txt": (bank, "1.2 0.5 0.2\n0.8 -1 0.1\n"),
    "bank.json": (bank, '{"scaling":1,"items":[{"id":"p","b":0,"options":["x","y"],"key":"A"}]}'),
    "columns.json": (bank, '{"id":{"0":"p","1":"q"},"b":{"0":1,"1":2}}'),
    "x-prm.txt": (
        bank,
        "1\tv1\t1\t1\t1\t2\t-1.1\t-0.5\t1.8\n1\tv2\t1\t1\t2\t2\t0.3\t1.1\n0\tG\t1\n",
    ),
    "pool.csv": (bank, "ID,MODEL,PAR1,PAR2,PAR3\np,3PL,1,0,.2\nq,1PL,1,,\nr,2PL,1,2,\n"),
    "item.xml": (bank, item()),
    "wide.csv": (responses, "Title\nid;p;q;r;freq\n1;1;0;;2,5\n2;0;1;1;3\n"),
    "scored.csv": (scores, '"","p","q","r"\n"1",A,B,NA\n"2",A,A,C\n'),
    "rows.json": (responses, "[[1,0,1],[0,null,1]]"),
    "long.csv": (scores, "id,item,response,weight\n1,p,1,2\n1,q,0,2\n2,p,0,1\n"),
    "strings.dat": (responses, "ann lee 10 101\nbo      01110.\n"),
    "key.csv": (key, "item,key\np,A\nq,B\nr,C\n"),
    "dates.csv": (dates, "id,born\n1,2004-03-25 10:00\n2,25/03/2004\n3,March 25th 2004\n"),
    "constraints.csv": (
        constraints,
        'TYPE,WHAT,CONDITION,LB,UB\nNumber,Item,,2,2\nNumber,Item,"N %in% c(1, 2) & !(N < 2)",1,2\n'
        "Enemy,Item,N >= 1 | ID == 'p',,\n",
    ),
}


def fuzz(path, read, clean, write=None):
    rng, write = random.Random(path.name), write or path.write_bytes
    write(clean)
    read(path)
    refused = 0
    for _ in range(ROUNDS):
        write(data := damaged(clean, rng))
        try:
            read(path)
        except cat.InputError:
            refused += 1
        except BaseException as error:
            error.add_note(repr(data[:700]))
            raise
    assert refused


@pytest.mark.parametrize("name", SAMPLES)
def test_text_files(tmp_path, name):
    read, text = SAMPLES[name]
    fuzz(tmp_path / name, read, text.encode())


@pytest.mark.parametrize("kind", ["xlsx", "zip"])
def test_binary_files(tmp_path, kind):
    path = tmp_path / f"bank.{kind}"
    if kind == "zip":
        package(path, item=item(), usage=usage(A=1, B=0))
    else:
        cat.save_bank(SMALL, path)
    fuzz(path, bank, path.read_bytes())


def test_a_damaged_sheet_in_a_sound_workbook(tmp_path):
    cat.save_bank(SMALL, path := tmp_path / "bank.xlsx")
    with zipfile.ZipFile(path) as book:
        members = {name: book.read(name) for name in book.namelist()}

    def write(sheet):
        with zipfile.ZipFile(path, "w") as book:
            for name, data in (members | {"xl/worksheets/sheet1.xml": sheet}).items():
                book.writestr(name, data)

    write(members["xl/worksheets/sheet1.xml"].replace(b'"C1"', b'"NULL1"'))
    with pytest.raises(cat.InputError, match="cannot be read as a workbook: column"):
        bank(path)
    fuzz(path, bank, members["xl/worksheets/sheet1.xml"], write)
