"""Tables as LaTeX, for pdflatex with the packages booktabs, graphicx and xcolor."""

import unicodedata
from collections.abc import Mapping

from bench.common.files import file_name
from bench.core.blocks import Cell
from bench.reporting.figures import ID_COLOUR, OOD_COLOUR
from bench.typesetting.layout import TableLayout, bar_heights

# The letters that LaTeX has a command for. Unicode spells one of them "lamda".
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {letter: _GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"}
_MATH = {"±": r"\pm", "↑": r"\uparrow", "↓": r"\downarrow", "×": r"\times", "−": "-", "†": r"\dagger", "→": r"\to"}
_MATH |= {"≥": r"\geq", "≤": r"\leq", "≈": r"\approx", "‡": r"\ddagger", "∞": r"\infty"}
_MATH |= {low: f"{{}}_{digit}" for digit, low in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_MATH |= {high: f"{{}}^{digit}" for digit, high in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
_REPLACEMENTS = {
    **{special: f"\\{special}" for special in "&%$#_{}"},
    **{letter: f"\\ensuremath{{\\{name}}}" for letter, name in _GREEK.items()},
    **{symbol: f"\\ensuremath{{{math}}}" for symbol, math in _MATH.items()},
    # Braced, since at the start of a row they would be read as arguments of the previous line break.
    **{each: f"{{{each}}}" for each in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "§": r"\S{}",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "’": "'",
    "\n": " ",
}
# The combining accents, and the letters, that LaTeX's default font encoding can set.
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_LETTERS = {"ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "ı": "i"}


def escape(text: str) -> str:
    """`text` as ASCII that sets it. A character that pdflatex has no glyph for is given by its code point."""
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def table_to_latex(table: TableLayout, raw: Mapping[str, str]) -> str:
    """`raw` has the user's own LaTeX for some labels."""
    body = []
    for index, (heading, row) in enumerate(zip(table.headings, table.rows, strict=True)):
        if heading:
            body += [r"\midrule"] if index else []
            body.append(rf"\multicolumn{{{len(row)}}}{{l}}{{\textit{{{escape(heading)}}}}} \\")
        body.append(_line(row, raw))
    lines = [
        r"% Needs \usepackage{booktabs,graphicx,xcolor}.",
        r"\begin{table}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{escape(table.caption)}}}",
        rf"\label{{tab:{file_name(table.name)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(column.align[0] for column in table.columns)}}}",
        r"\toprule",
        *_group_lines(table),
        _line([Cell(column.title) for column in table.columns], {}),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    if table.notes:
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {escape(' '.join(table.notes))}}}")
    return "\n".join([*lines, r"\end{table}", ""])


def _character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    if character.isascii() and character.isprintable():
        return character
    if character in _LETTERS:
        return f"{{\\{_LETTERS[character]}}}"
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"(U+{ord(character):04X})"


def _line(cells: list[Cell], raw: Mapping[str, str]) -> str:
    return " & ".join(_cell(cell, raw) for cell in cells) + r" \\"


def _cell(cell: Cell, raw: Mapping[str, str]) -> str:
    if cell.bars:
        # Drawn with rules, so that the table needs no image file: ID above the line, OOD below it.
        known, unknown = ([f"{5.5 * height:.1f}pt" for height in bar_heights(counts)] for counts in cell.bars)
        above = "".join(rf"\rule{{1.5pt}}{{{height}}}" for height in known)
        below = "".join(rf"\rule[-{height}]{{1.5pt}}{{{height}}}" for height in unknown)
        id_part, ood_part = (rf"\textcolor[HTML]{{{each[1:].upper()}}}" for each in (ID_COLOUR, OOD_COLOUR))
        return rf"\raisebox{{2.5pt}}{{\rlap{{{id_part}{{{above}}}}}{ood_part}{{{below}}}}}"
    label = cell.text.rstrip(" †§")
    text = raw[label] + escape(cell.text[len(label) :]) if label in raw else escape(cell.text)
    return rf"\textbf{{{text}}}" if cell.bold else rf"\underline{{{text}}}" if cell.underline else text


def _group_lines(table: TableLayout) -> list[str]:
    headings, rules, first = [], [], 1
    for group, width in table.groups:
        headings.append(rf"\multicolumn{{{width}}}{{c}}{{{escape(group)}}}")
        if group:
            rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    return [" & ".join(headings) + r" \\", " ".join(rules)] if headings else []
