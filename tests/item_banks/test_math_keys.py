"""Every math key in the practice bank, worked out from the givens in the item's stem, and the
arithmetic of every explanation."""

import csv
import re
from fractions import Fraction as F
from itertools import combinations, permutations, product
from math import ceil, cos, dist, factorial, gcd, lcm, log, sin
from pathlib import Path
from statistics import mean, median, pstdev

import pytest
from sympy import (
    Eq,
    I,
    Matrix,
    S,
    asin,
    diff,
    discriminant,
    expand,
    factorint,
    integrate,
    isprime,
    pi,
    rem,
    solve,
    sqrt,
    symbols,
    tan,
)
from sympy.parsing.sympy_parser import auto_number, implicit_multiplication, parse_expr

BANK = Path(__file__).resolve().parents[2] / "item_banks" / "practice" / "bank.csv"
SYMBOLS = a, b, c, k, n, x, y, z = symbols("a b c k n x y z", real=True)
NAMES = {str(s): s for s in SYMBOLS} | {"i": I, "pi": pi, "sqrt": sqrt}
# Two expressions count as equal when they agree at this unremarkable point.
POINT = {s: S(37 + 11 * j * j) / 29 for j, s in enumerate(SYMBOLS)}
PLAIN = str.maketrans({"²": "**2", "³": "**3", "^": "**", "−": "-", "×": "*", "÷": "/"})
DIE = range(1, 7)


def only(values):
    (value,) = set(values)
    return value


def find(target, *equations, where=lambda value: True):
    """The one value that `target` takes over the solutions of the equations."""
    solutions = solve(equations, dict=True, simplify=False, check=False)
    kept = [s for s in solutions if all(map(where, s.values()))]
    return only(round(float(target.subs(s)), 12) for s in kept)


def positive(target, *equations):
    return find(target, *equations, where=lambda value: value > 0)


def chance(outcomes, event):
    return mean(F(event(outcome)) for outcome in outcomes)


def clock(minutes):
    return f"{minutes // 60}:{minutes % 60:02}"


def duration(minutes):
    return f"{minutes // 60} h {minutes % 60} min"


def parse(option):
    """An option as a number, a point, an expression or an inequality."""
    text = re.sub(r"[$%°]| pounds$|,(?=\d{3})", "", option)
    if re.fullmatch(r"−?[\d.]+(/\d+)?", text):
        return F(text.translate(PLAIN))
    text = re.sub(r"(\d+) (\d+/\d+)", r"(\1 + \2)", text)
    text = re.sub(r"(?<=[a-z])(?=[a-z])", " ", text.translate(PLAIN))
    text = re.sub(r"√(\d+)", r"√(\1)", text).replace("√", " sqrt").replace("π", " pi")
    return parse_expr(text.strip(), NAMES, (auto_number, implicit_multiplication))


def matches(option, answer):
    if isinstance(answer, str):
        return option == answer
    value = parse(option)
    if callable(answer):
        return bool(answer(value))
    if isinstance(answer, tuple):
        return value == answer
    if getattr(answer, "is_Relational", False):
        return value.as_set() == answer.as_set()
    value, answer = (complex(S(v).xreplace(POINT)) for v in (value, answer))
    return value == pytest.approx(answer, rel=1e-9)


# Each entry computes the answer or, for "which of these", a test that the answer must pass.
ANSWERS = {
    "AR001": lambda: 9 + 6,
    "AR002": lambda: 18 - 7,
    "AR003": lambda: 5 * 7,
    "AR004": lambda: 32 / 4,
    "AR005": lambda: 20 - (6 + 3),
    "AR006": lambda: 146 + 278,
    "AR007": lambda: 203 - 87,
    "AR008": lambda: clock(10 * 60 + 45 + 40),
    "AR009": lambda: 14 + 2 * 14,
    "AR010": lambda: 6 * 4 + 10,
    "AR011": lambda: (150 - 30) / 20,
    "AR012": lambda: 12 / 3 * 5,
    "AR013": lambda: 10 - (2.65 + 3.80),
    "AR014": lambda: 80 * 2.5,
    "AR015": lambda: ceil(50 / 8),
    "AR016": lambda: -6 + 14,
    "AR017": lambda: 45 + 30 * 4,
    "AR018": lambda: 36 * F(3, 4),
    "AR019": lambda: mean([12, 7, 15, 7, 9]),
    "AR020": lambda: 2 * 100 - 3 * 45,
    "AR021": lambda: duration((24 + 6) * 60 + 15 - (21 * 60 + 50)),
    "AR022": lambda: 80 * (1 - 0.25),
    "AR023": lambda: 2 * (12 + 7) - 2,
    "AR024": lambda: 300 / 4 * 10,
    "AR025": lambda: 7 * 9 - 48,
    "AR026": lambda: 34 / 40 * 100,
    "AR027": lambda: 7 / 2 * 15,
    "AR028": lambda: 15 * 24 / 9,
    "AR029": lambda: 450 / (15 * 2),
    "AR030": lambda: (60 - 10) * 3 - 90,
    "AR031": lambda: 1 + (19 - 4) / 2.50,
    "AR032": lambda: min((3.2 / 2, 2), (4.5 / 3, 3), (7 / 5, 5), (11.6 / 8, 8))[1],
    "AR033": lambda: find(x, Eq(x + y, 940), Eq(x + y / 2, 590)),
    "AR034": lambda: 35 * 16 + (41 - 35) * 24,
    "AR035": lambda: (13 - 1) + 1 + (18 - 1),
    "AR036": lambda: 6 / F(3, 4),
    "AR037": lambda: 350 / 100 * 6 * 1.50,
    "AR038": lambda: 7 + F(1, 4) - (4 + F(2, 3)),
    "AR039": lambda: 400 + 0.06 * 3500,
    "AR040": lambda: 40 * F(3, 3 + 5),
    "AR041": lambda: len(range(0, 90 + 1, 6)),
    "AR042": lambda: lcm(18, 24),
    "AR043": lambda: 720 / 4 + 12 * 52 - 720,
    "AR044": lambda: 1 - F(1, 3) - F(1, 4),
    "AR045": lambda: find(x, Eq(x + (x + 40), 250)),
    "AR046": lambda: 2400 * 0.05 * 18 / 12,
    "AR047": lambda: 12 / (40 / 60),
    "AR048": lambda: 6000 * F(80 - 3, 80),
    "AR049": lambda: 1500 * 0.40 * 0.15,
    "AR050": lambda: 10 * 3600 / 20 * 5 / 1000,
    "AR051": lambda: 45 / F(3, 8) - 45,
    "AR052": lambda: (3.00 - 2.40) / 2.40 * 100,
    "AR053": lambda: find(x, Eq((4 * 78 + x) / 5, 80)),
    "AR054": lambda: 560 / (70 + 90),
    "AR055": lambda: find(x, Eq(30 + 0.20 * x, 12 + 0.50 * x)),
    "AR056": lambda: 6 * min(n for n in range(15) if n + n // 2 >= 14),
    "AR057": lambda: 400 * 300 / 25**2,
    "AR058": lambda: find(x, Eq(28 + 19 - x + 7, 45)),
    "AR059": lambda: 12 * 20 / 15,
    "AR060": lambda: (48 + 72) / gcd(48, 72),
    "AR061": lambda: 50 * 30 * 40 / 1000,
    "AR062": lambda: 150 * 2 ** (120 / 20),
    "AR063": lambda: find(x, Eq(4 * x - (25 - x), 70)),
    "AR064": lambda: clock(8 * 60 + (24 + 12) // 4 * 3) + " PM",
    "AR065": lambda: find(7 * x + 4 * x, Eq(7 * x - 4 * x, 1320)),
    "AR066": lambda: 0.10 * 20000 + 0.25 * (46000 - 10000 - 20000),
    "AR067": lambda: 200 * (1 - 0.30) * (1 - 0.10),
    "AR068": lambda: 12 / (4 - 1) * (10 - 1),
    "AR069": lambda: find(y, Eq(x + y, 120), Eq(12 * x + 5 * y, 1160)),
    "AR070": lambda: (10 + 2) * (6 + 2) - 10 * 6,
    "AR071": lambda: find(x, Eq(x * (1 - 0.20), 96)),
    "AR072": lambda: mean([90] * 10 + [70] * 30),
    "AR073": lambda: 36 * 30 / 24,
    "AR074": lambda: find(x, Eq(60 * x, 45 * (x + 1.5))),
    "AR075": lambda: 20000 * (1 - 0.10) ** 3,
    "AR076": lambda: find(x, Eq(4 * x + 6, 3 * (x + 6))),
    "AR077": lambda: 60 / ((1 - F(1, 4)) * (1 - F(2, 3))),
    "AR078": lambda: 2 * len(list(combinations(range(9), 2))),
    "AR079": lambda: 1 / (F(1, 6) + F(1, 12)),
    "AR080": lambda: sum(14 + 2 * row for row in range(20)),
    "AR081": lambda: 12 * F(5, 3) * F(9, 2),
    "AR082": lambda: sum(len(str(page)) for page in range(1, 141)),
    "AR083": lambda: find(y, Eq(y, 5 * x + 14), Eq(y + 22, 7 * x)),
    "AR084": lambda: 12 * min(1500 / 250, 450 / 100, 10 / 2),
    "AR085": lambda: (900 + 240) / 20,
    "AR086": lambda: (8 * 15 - 32 + 12) / 8,
    "AR087": lambda: find(x + y, Eq(3 * x + 2 * y, 13.50), Eq(2 * x + 3 * y, 12.75)),
    "AR088": lambda: 1800 / (6 * 600 / (4 * 10)),
    "AR089": lambda: 1 + max(sum(c) for c in product(range(11), range(9), range(7)) if c[2] < 2),
    "AR090": lambda: find(x, Eq(60 * x - 35 * x - 6000, 4000)),
    "AR091": lambda: find(x, Eq(12 * 0.40, 0.30 * (12 + x))),
    "AR092": lambda: ((1 + 0.60) * (1 - 0.25) - 1) * 100,
    "AR093": lambda: only(n % 9 for n in range(60, 101) if n % 6 == 4 and n % 7 == 5),
    "AR094": lambda: 2 * 30 / (30 / 30 + 30 / 20),
    "AR095": lambda: find(y, Eq(2 * (x + y), 36), Eq(3 * (x - y), 36)),
    "AR096": lambda: find(x + y + 12, Eq(3 * x, 5 * y), Eq(4 * x, 5 * (y + 12))),
    "AR097": lambda: (1 / ((1 - 0.20) * (1 - 0.50)) - 1) * 100,
    "AR098": lambda: 4500 * F(9000 * 4, 6000 * 12 + 9000 * 4),
    "AR099": lambda: find(x, Eq(18 * x + 30 * 12, 22 * (x + 12))),
    "AR100": lambda: 1 / (F(1, 12) - F(1, 20)),
    "AR101": lambda: positive(2 * (x + x + 5), Eq(x * (x + 5), 204)),
    "AR102": lambda: 12 * 500**2 / 100**2,
    "AR103": lambda: find(x, Eq(18 + x, 0.60 * (40 + x))),
    "AR104": lambda: 100 - 100 * F(100 - 10, 100) * F(100 - 20, 100),
    "AR105": lambda: (60 * 30 - 60 * 10) / (60 + 20),
    "AR106": lambda: (1 - 1.10 / 1.25) * 100,
    "AR107": lambda: find(400 / 80 * x, Eq(400 / 80 * x - 400 / 100 * x, 400)),
    "AR108": lambda: 100 * find(x, Eq(0.30 * (1 - x) + 0.80 * x, 0.45)),
    "AR109": lambda: max(
        5 * 12 - 14 - i - j - m for i, j in combinations(range(1, 14), 2) for m in range(15, 60)
    ),
    "AR110": lambda: find(x, Eq(x * (1 - 0.80), 12 * (1 - 0.25))),
    "AR111": lambda: f"A loss of ${240 / F(120, 100) + 240 / F(80, 100) - 2 * 240}",
    "AR112": lambda: find(x, Eq(y, F(80, 100) * x - 100), Eq(F(60 - 40, 100) * y, 300)),
    "AR113": lambda: find(x, Eq(60 * x / 12 - 10, 60 * x / 18 + 5)),
    "AR114": lambda: F(40 - 10, 40) ** 3,
    "AR115": lambda: positive(x, Eq(360 / (x - 3), 360 / x + 6)),
    "AR116": lambda: 100 * 0.30 * 0.07 / (0.70 * 0.02 + 0.30 * 0.07),
    "AR117": lambda: 200 - sum(200 - n for n in (170, 150, 140)),
    "AR118": lambda: 32 / (F(108, 100) ** 2 - (1 + 2 * F(8, 100))),
    "AR119": lambda: max(range(29), key=lambda price: price * (300 - 15 * (price - 8))),
    "AR120": lambda: find(x, Eq(1 - x / 6, 3 * (1 - x / 4))),
    "AR121": lambda: (
        1 / find(x + y + z, Eq(10 * (x + y), 1), Eq(12 * (y + z), 1), Eq(15 * (x + z), 1))
    ),
    "AR122": lambda: find(y, Eq(x + y + 9, 100), Eq(x + 2 * y + 3 * 9, 55 + 48 + 40)),
    "AR123": lambda: (1.08 / 0.900 - 1) * 100,
    "AR124": lambda: find(y, Eq(x, 2 * (y - (x - y))), Eq(x + y, 63)),
    "AR125": lambda: find(x, Eq(2 * x / 30000 + 2 * x / 60000, 4)),
    "AR126": lambda: find(x, Eq(F(1, 3) / 40 + F(2, 3) / x, F(1, 60))),
    "AR127": lambda: find(y, Eq(y, 20 + 20 * x), Eq(y, 30 + 30 * x / 2)),
    "AR128": lambda: find(z, Eq(x + 9 * y, 4 * 9), Eq(x + 5 * y, 6 * 5), Eq(x + 3 * y, z * 3)),
    "AR129": lambda: find(y, Eq(6 * (1 + x), y), Eq(10 * (1 - x), y)),
    "AR130": lambda: positive(x + F(9, 2), Eq(2 * y, x), Eq(x * y, F(9, 2))),
    "AR131": lambda: positive(x, Eq(800 * (2 * x - 300), (x - 800) * (x + 300))),
    "AR132": lambda: positive(x, Eq(1 / (x - F(12, 5)) + 1 / (x + F(12, 5)), 1)),
    "MK001": lambda: 15 - 8,
    "MK002": lambda: lambda v: v % 2 == 0,
    "MK003": lambda: 19 + only({9 - 4, 14 - 9, 19 - 14}),
    "MK004": lambda: 7 * 10 ** "4725"[::-1].index("7"),
    "MK005": lambda: round(3462, -2),
    "MK006": lambda: 5 + 7 + 9,
    "MK007": lambda: find(n, Eq(6 * n, 42)),
    "MK008": lambda: F(2, 7) + F(3, 7),
    "MK009": lambda: 8 * 6,
    "MK010": lambda: lambda v: 54 % v == 0,
    "MK011": lambda: (3 * x + 4).subs(x, 5),
    "MK012": lambda: 4.6 + 0.75,
    "MK013": lambda: F(3, 3 + 4 + 5),
    "MK014": lambda: 4**3,
    "MK015": lambda: 3 / 5,
    "MK016": lambda: find(x, Eq(4 * x - 7, 29)),
    "MK017": lambda: 180 - 48 - 67,
    "MK018": lambda: lambda v: isprime(int(v)),
    "MK019": lambda: 18 - 6 / 3 + 2,
    "MK020": lambda: lambda v: 0.4 < v < 0.45,
    "MK021": lambda: sum(dist(p, q) == 1 for p, q in combinations(product((0, 1), repeat=3), 2)),
    "MK022": lambda: 0.30 * 90,
    "MK023": lambda: 3 * n - 5,
    "MK024": lambda: median([11, 3, 20, 6, 3, 14, 13]),
    "MK025": lambda: -9 - (-4),
    "MK026": lambda: 7 * a + 4 * b - 2 * a + b,
    "MK027": lambda: 14 * 6 / 2,
    "MK028": lambda: 180 - 37,
    "MK029": lambda: 0.3 * 0.08,
    "MK030": lambda: find(x, Eq(x / 12, F(15, 20))),
    "MK031": lambda: gcd(36, 84),
    "MK032": lambda: 5.2 * 10**-3,
    "MK033": lambda: len(list(product("ABCD", range(1, 7)))),
    "MK034": lambda: round(60**0.5),
    "MK035": lambda: tuple(Matrix([[-1, 0], [0, 1]]) * Matrix([3, -5])),
    "MK036": lambda: F(2, 3) / F(4, 9),
    "MK037": lambda: abs(3 - 11) - abs(-2),
    "MK038": lambda: lambda v: F(2, 3) < v < F(3, 4),
    "MK039": lambda: (36 / 4) ** 2,
    "MK040": lambda: find(x, Eq(7 * x - 4, 3 * x + 20)),
    "MK041": lambda: " × ".join(f"{p}{'²' * (e == 2)}" for p, e in factorint(180).items()),
    "MK042": lambda: sqrt(9**2 + 12**2),
    "MK043": lambda: 3 * x**4 * 5 * x**2,
    "MK044": lambda: pi * (10 / 2) ** 2,
    "MK045": lambda: (mean([-4, 10]), mean([7, 1])),
    "MK046": lambda: (a**2 - 2 * a * b).subs({a: -3, b: 4}),
    "MK047": lambda: 5 * (x - 2) - 3 * (x - 4),
    "MK048": lambda: (180 - 44) / 2,
    "MK049": lambda: 18 / 0.15,
    "MK050": lambda: F(-4 - 8, 3 - (-1)),
    "MK051": lambda: chance(product("HT", DIE), lambda r: r[0] == "H" and r[1] > 4),
    "MK052": lambda: find(x + 4, Eq(x + (x + 2) + (x + 4), 87)),
    "MK053": lambda: solve(Eq(y, 4 * x - 12), x)[0],
    "MK054": lambda: list(range(7, 1000, 4))[50 - 1],
    "MK055": lambda: (7 + 13) / 2 * 6,
    "MK056": lambda: lambda v: 2 * max(5, 11, v) < 5 + 11 + v,
    "MK057": lambda: lambda v: all(v.subs(n, odd) % 2 == 0 for odd in range(-5, 7, 2)),
    "MK058": lambda: 12 * 9 / 6,
    "MK059": lambda: sum(2 * p * q for p, q in combinations((5, 4, 3), 2)),
    "MK060": lambda: (x + 7) * (x - 3),
    "MK061": lambda: find(x, Eq(3 * x - 4 * y, 24), Eq(y, 0)),
    "MK062": lambda: 5**0 + 2**-2,
    "MK063": lambda: 180 - 360 / 10,
    "MK064": lambda: pi * 3**2 * 8,
    "MK065": lambda: find(y, Eq(2 * x + y, 17), Eq(x - y, 4)),
    "MK066": lambda: 6e8 / 1.5e2,
    "MK067": lambda: 5 - 3 * x > 17,
    "MK068": lambda: dist((-2, 3), (3, -9)),
    "MK069": lambda: find(x, Eq(x / 3 + x / 4, 14)),
    "MK070": lambda: chance(product(DIE, DIE), lambda r: sum(r) == 9),
    "MK071": lambda: (2 * a**3 * b) ** 4,
    "MK072": lambda: lambda v: rem(x**2 - 5 * x - 24, v) == 0,
    "MK073": lambda: (x**2 - 1).subs(x, (2 * x + 3).subs(x, -4)),
    "MK074": lambda: (3 * x - 4) ** 2,
    "MK075": lambda: F(2, 3) * F(4, 5),
    "MK076": lambda: sqrt(75) + sqrt(12),
    "MK077": lambda: chance(combinations("R" * 4 + "W" * 6, 2), lambda r: "W" not in r),
    "MK078": lambda: find(x, Eq(sqrt(2 * x + 7), 5)),
    "MK079": lambda: -1 / solve(Eq(2 * x + 5 * y, 10), y)[0].coeff(x),
    "MK080": lambda: 2 * pi * 9 * 80 / 360,
    "MK081": lambda: find(k / 6**2, Eq(36, k / 2**2)),
    "MK082": lambda: len(list(combinations(range(8), 3))),
    "MK083": lambda: sum(solve(Eq(abs(2 * x - 5), 9))),
    "MK084": lambda: 7**43 % 10,
    "MK085": lambda: (x**2 - 9) / (x**2 + x - 12),
    "MK086": lambda: tan(asin(S(8) / 17)),
    "MK087": lambda: 27 ** (2 / 3),
    "MK088": lambda: dist((5, 0), (0, 5)) ** 2,
    "MK089": lambda: sum(360 % d == 0 for d in range(1, 361)),
    "MK090": lambda: max(solve(2 * x**2 + 5 * x - 12)),
    "MK091": lambda: 40 * sqrt(F(9, 4)) ** 3,
    "MK092": lambda: only(e for e in range(-20, 20) if 4 ** (e + 1) == 8 ** (e - 1)),
    "MK093": lambda: find(x**2 - 6 * x + 4, diff(x**2 - 6 * x + 4)),
    "MK094": lambda: chance(product("HT", repeat=4), lambda r: r.count("H") == 2),
    "MK095": lambda: log(48, 2) - log(3, 2),
    "MK096": lambda: 8 * sqrt(8**2 - 4**2) / 2,
    "MK097": lambda: solve(Eq(1 / a + 1 / b, 1 / c), b)[0],
    "MK098": lambda: len(set(permutations("COCOON"))),
    "MK099": lambda: pstdev([3 * v + 5 for v in (20 - 4, 20 + 4)]),
    "MK100": lambda: find(k, Matrix([[4, 6], [6, k]]).det()),
    "MK101": lambda: find(x**2 + y**2, Eq(x + y, 9), Eq(x * y, 16)),
    "MK102": lambda: sum(v % 4 != 0 and v % 6 != 0 for v in range(1, 301)),
    "MK103": lambda: 2 * sqrt((16 / 2) ** 2 + 6**2 - 8**2),
    "MK104": lambda: sum(18 * (-12 / 18) ** e for e in range(200)),
    "MK105": lambda: sum(v**2 < 3 * v + 28 for v in range(-99, 100)),
    "MK106": lambda: sqrt(find(7 - (x**2 + y**2 - 10 * x + 4 * y), 2 * x - 10, 2 * y + 4)),
    "MK107": lambda: (7 + I) / (1 - I),
    "MK108": lambda: find(k, Eq(rem(x**3 + k * x**2 - 5 * x + 6, x + 2, x), 20)),
    "MK109": lambda: find(x, Eq((2 * x + 1) / (x - 3), 9)),
    "MK110": lambda: len(str(factorial(60))) - len(str(factorial(60)).rstrip("0")),
    "MK111": lambda: dist((7, 0), (8 * cos(2 * pi / 3), 8 * sin(2 * pi / 3))),
    "MK112": lambda: find(k, discriminant(x**2 - 4 * x + 5 - (2 * x + k), x)),
    "MK113": lambda: chance((r for r in product(DIE, DIE) if 5 in r), lambda r: sum(r) >= 9),
    "MK114": lambda: sum(abs(p.index(0) - p.index(1)) > 1 for p in permutations(range(6))),
    "MK115": lambda: 3**10 + 3**10 + 3**10 + 2 * 3**11,
    "MK116": lambda: sum(1 / r for r in solve(2 * x**2 - 9 * x + 3)),
    "MK117": lambda: (20 * 21 / 2) / ((20 + 21 + 29) / 2),
    "MK118": lambda: expand((2 * x - 1) ** 6).coeff(x, 3),
    "MK119": lambda: sum(r for r in solve(Eq(x * (x - 6), 3**3)) if r > 6),
    "MK120": lambda: 30 / F(1, 2) ** 3 - 30,
    "MK121": lambda: sin(2 * (asin(4 / 3 / 2**0.5) - pi / 4)),
    "MK122": lambda: sum(F(1, v * (v + 2)) for v in range(1, 20, 2)),
    "MK123": lambda: sum(sum(t) == 12 for t in product(range(1, 13), repeat=3)),
    "MK124": lambda: find(x**3 + 1 / x**3, Eq(x + 1 / x, 4)),
    "MK125": lambda: find(a, Eq(a + 2 * b, 3 * 1), Eq(b + 2 * a, 3 * (6 - 1))),
    "MK126": lambda: 1 - 2 * integrate(x - 1, (x, 1, 3)) / 3**2,
    "MK127": lambda: positive(9 + 25 + 2 * x, Eq(9 / x, x / 25)),
    "MK128": lambda: positive(3 * x + 4 * y, Eq(x**2 + y**2, 4), Eq(4 * x, 3 * y)),
    "MK129": lambda: sum(12 * v % (v - 12) == 0 for v in range(13, 1000)),
    "MK130": lambda: chance(
        permutations(range(5)), lambda p: sum(p[j] == j for j in range(5)) == 1
    ),
    "MK131": lambda: min(
        (v * v + 4) ** 0.5 + ((12 - v) ** 2 + 9) ** 0.5 for v in (t / 10 for t in range(121))
    ),
}


@pytest.fixture(scope="module")
def items():
    with BANK.open(encoding="utf-8", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file) if row["section"] == "math"}


def test_every_math_item_has_a_computation(items):
    assert items.keys() == ANSWERS.keys()


@pytest.mark.parametrize("item_id", ANSWERS)
def test_the_key_is_the_only_right_option(items, item_id):
    item, answer = items[item_id], ANSWERS[item_id]()
    right = [letter for letter in "ABCD" if matches(item[f"option_{letter.lower()}"], answer)]
    assert right == [item["key"]]


def false_equations(text):
    """The chains such as `3 × 4 = 12` whose sides differ. A side with a letter is passed over."""
    for clause in re.split(r"[,.:] |\.$|[A-Za-z'-]{2,}", text):
        sides = [side.strip() for side in clause.split("=")]
        numbers = [side for side in sides if side and not re.search("[A-Za-z]", side)]
        if len(numbers) > 1:
            first, *rest = (float(parse(side.replace("%", "/100"))) for side in numbers)
            if rest != pytest.approx([first] * len(rest)):
                yield clause.strip()


def ends_at(text, option):
    """Whether the last thing said, but for a unit, is this option and not just the end of one."""
    start = r"(?:[a-z,:=] |^)"
    return bool(re.search(rf"{start}{re.escape(option)}(?: [a-z]+)?\.$", text, re.IGNORECASE))


def test_every_explanation_has_sound_arithmetic_and_ends_at_the_key(items):
    for item_id, item in items.items():
        text = item["explanation"]
        assert not list(false_equations(text)), item_id
        reached = [letter for letter in "ABCD" if ends_at(text, item[f"option_{letter.lower()}"])]
        assert reached == [item["key"]], item_id


def test_a_wrong_explanation_is_noticed():
    text = "He spends $6 + $3 = $8, so x = √(3² + 4²) = 5 and 1 ÷ 4 = 20%."
    assert list(false_equations(text)) == ["$6 + $3 = $8", "1 ÷ 4 = 20%"]
    assert ends_at("So they need 8 hours.", "8")
    assert not any(ends_at(f"It is {wrong}.", "8") for wrong in ("18", "−8", "1/8", "0.8", "2 + 8"))
