"""A number as a spreadsheet's format code shows it (ECMA-376 part 1, §18.8.31).

A workbook does not say which country's Excel showed it, so decimals have a point and names are
English. Any part of a code that is not known here makes the cell unsupported.
"""

import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from cat_engine.formats.notation import Unsupported

BUILT_IN = {
    **{0: "General", 1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%"},
    **{11: "0.00E+00", 12: "# ?/?", 13: "# ??/??", 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy"},
    **{18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss", 45: "mm:ss"},
    **{46: "[h]:mm:ss", 47: "mm:ss.0", 49: "@"},
    **dict.fromkeys((37, 38), "#,##0;(#,##0)"),
    **dict.fromkeys((39, 40), "#,##0.00;(#,##0.00)"),
    # These two follow the reader's own country, so they get the order that nobody misreads.
    **{14: "yyyy-mm-dd", 22: "yyyy-mm-dd h:mm"},
}
"""The codes that a workbook names by number alone."""

_TOKEN = re.compile(
    r"""(?isx) "(?P<quoted>[^"]*)" | \\(?P<escaped>.) | \[\$(?P<currency>[^\]-]*)[^\]]*\]
    | (?P<layout>[_*].|\[(?:black|blue|cyan|green|magenta|red|white|yellow|color\s?\d+)\])
    | (?P<general>general|@)
    | (?P<time>am/pm|y+|m+|d+|h+|s+(?:\.0+)?|\[(?:h+|m+|s+)\])
    | (?P<fraction>(?:(?P<whole>[\#0,]+)(?:\\?\ |"\ "))?(?:[\#?]+|0)/(?P<below>[1-9]\d*|[\#?0]+))
    | (?P<number>(?:[\#?0][\#?0,]*(?:\.[\#?0]*)?|\.[\#?0]+)(?:e[+-]0+)?,*)
    | (?P<sign>[-+$():/%;.,\ !^&'~{}<>=]|[^\x00-\x7f]) | (?P<unknown>.)"""
)
_OTHER_LANGUAGE = re.compile(r"(?i)\[\$[^\]-]*-(?![0-9a-f]*09\]|en\b|f400\]|x-systime\])")
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_EXACT, _TEN_DIGITS = (Context(prec=digits, rounding=ROUND_HALF_UP) for digits in (800, 10))

Token = re.Match[str]


def formatted(value: float, code: str, from_1904: bool = False) -> str:
    """`from_1904` is the workbook's calendar, in which dates count days from 1904 and not 1900."""
    if code == "General" and value % 1 == 0 and abs(value) < 1e15:
        return str(int(value))
    sections = _sections(code)
    place = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    tokens = sections[place]
    kinds = [token.lastgroup for token in tokens]
    numbers = sum(kind in ("general", "fraction", "number") for kind in kinds)
    try:
        if "unknown" in kinds or numbers > ("time" not in kinds):
            raise ValueError
        if place == 1 and "general" in kinds and not {"-", "("} & set(map(_literal, tokens)):
            raise ValueError  # Programs differ on whether its minus shows.
        if "time" in kinds:
            named = any(re.match("(?i)mmm|ddd", token["time"] or "") for token in tokens)
            if named and _OTHER_LANGUAGE.search(code):
                raise ValueError
            parts = _moment(value, tokens, from_1904)
        else:
            size = Decimal(f"{abs(value):.15g}") * 100 ** sum(t["sign"] == "%" for t in tokens)
            parts = [_part(size, token) for token in tokens]
    except (ValueError, ArithmeticError):
        raise Unsupported(f"the number format {code[:30]}") from None
    text = "".join(parts).strip()
    return "-" + text if value < 0 and place == 0 and re.search("[1-9]", text) else text


@lru_cache(maxsize=256)
def _sections(code: str) -> list[list[Token]]:
    """Those for positive numbers, negative ones, zero and text, as far as the code has them."""
    sections: list[list[Token]] = [[]]
    for token in _TOKEN.finditer(code or "General"):
        if token["sign"] == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if any(token["unknown"] == "[" for section in sections for token in section):
        return [[token for section in sections for token in section]]  # A condition picks one.
    return [
        tokens for n, tokens in enumerate(sections) if not n or "@" not in (t[0] for t in tokens)
    ]


def _literal(token: Token) -> str:
    return token["quoted"] or token["escaped"] or token["currency"] or token["sign"] or ""


def _part(size: Decimal, token: Token) -> str:
    if token["general"]:
        whole = size < 10**15 and size % 1 == 0
        text = f"{size:f}" if whole else f"{float(_TEN_DIGITS.plus(size)):.10G}"
        return f"{Decimal(text):f}" if 1e-9 <= size < 1 else text
    if token["fraction"]:
        return _fraction(size, bool(token["whole"]), token["below"])
    return _number(size, token["number"]) if token["number"] else _literal(token)


def _number(size: Decimal, picture: str) -> str:
    if picture.endswith(",") or ",." in picture:  # In thousands.
        raise ValueError
    picture, _, exponent = picture.upper().partition("E")
    left, point, right = picture.partition(".")
    if exponent and len(left) != 1:  # As engineers write, with a power that divides by 3.
        raise ValueError
    step, power = Decimal(1).scaleb(-len(right)), size.adjusted() if exponent and size else 0
    if exponent and _EXACT.quantize(size.scaleb(-power), step) >= 10:
        power += 1
    whole, _, decimals = f"{_EXACT.quantize(size.scaleb(-power), step):f}".partition(".")
    whole, decimals = whole.lstrip("0"), decimals.rstrip("0")
    # Of the places that no digit fills, those marked 0 show one.
    whole = "0" * left.replace(",", "")[::-1][len(whole) :].count("0") + whole
    if "," in left:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    text = whole + point + decimals + "0" * right[len(decimals) :].count("0")
    if exponent:
        sign = "-" if power < 0 else exponent[0].strip("-")
        text += f"E{sign}{abs(power):0{len(exponent) - 1}}"
    return text


def _fraction(size: Decimal, mixed: bool, picture: str) -> str:
    if picture[0] in "#?0":
        above, below = _convergent(float(size), 10 ** min(len(picture), 7) - 1)
    else:
        above, below = int(_EXACT.to_integral_value(size * int(picture))), int(picture)
    if not mixed:
        return f"{above}/{below}"
    whole, above = divmod(above, below)
    return f"{whole or ''} {above}/{below}".strip() if above else str(whole)


def _convergent(value: float, largest: int) -> tuple[int, int]:
    """Excel cuts the continued fraction short, and so shows 1.3 as 1 1/3 though 1 2/7 is nearer."""
    before, last = (0, 1), (1, 0)
    while True:
        term, rest = int(value), value % 1
        if term * last[1] + before[1] > largest:
            return last
        before, last = last, (term * last[0] + before[0], term * last[1] + before[1])
        if rest < 5e-8:
            return last
        value = 1 / rest


def _moment(days: float, tokens: list[Token], from_1904: bool) -> list[str]:
    codes = {n: token["time"].lower() for n, token in enumerate(tokens) if token["time"]}
    places = max(len(code.partition(".")[2]) for code in codes.values())
    seconds, rest = divmod(round(days * 86_400 * 10**places), 10**places)
    # Excel counts a 29 February 1900 that never was.
    start = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30 + (days < 60))
    if days < 0:
        raise ValueError
    when = start + timedelta(seconds=seconds)
    hour = (when.hour - 1) % 12 + 1 if "am/pm" in codes.values() else when.hour
    fields = {"m": when.month, "d": when.day, "h": hour, "s": when.second}
    names = {"m": _MONTHS.split()[when.month - 1], "d": _DAYS.split()[when.weekday()]}
    letters = ["", *(code.strip("[")[0] for code in codes.values()), ""]
    parts = list(map(_literal, tokens))
    for order, (place, code) in enumerate(codes.items(), 1):
        letter, width = letters[order], code.count(letters[order])
        if code == "am/pm":
            parts[place] = "AM" if when.hour < 12 else "PM"
        elif code[0] == "[":
            parts[place] = f"{seconds // {'h': 3600, 'm': 60, 's': 1}[letter]:0{width}}"
        elif letter == "y":
            parts[place] = str(when.year)[-2 if width < 3 else 0 :]
        elif letter in names and width > 2:
            parts[place] = names[letter][: {3: 3, 5: 1}.get(width)]
        else:
            minutes = letter == "m" and (letters[order - 1] == "h" or letters[order + 1] == "s")
            parts[place] = f"{when.minute if minutes else fields[letter]:0{min(width, 2)}}"
            parts[place] += f".{rest:0{places}}" if "." in code else ""
    return parts
