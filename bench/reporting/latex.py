"""Tables as LaTeX, for pdflatex with the packages booktabs, graphicx and xcolor."""

import re
import unicodedata
from collections.abc import Mapping

from pylatexenc import latexencode

from bench.common.files import file_name
from bench.core.blocks import Cell
from bench.reporting.figures import ID_COLOUR, OOD_COLOUR
from bench.typesetting.layout import TableLayout, bar_heights

# Much of the library's table needs packages or fonts that a paper may lack, so only these are taken from it.
_PORTABLE = re.compile("[ -~ßæÆœŒøØłŁıΑ-Ωα-ω⁰⁴-⁹₀-₉±−≥≤≈∞]")
_MATH = {"↑": r"\uparrow", "↓": r"\downarrow", "→": r"\to", "×": r"\times", "†": r"\dagger", "‡": r"\ddagger"}
_MATH |= {"¹": "^1", "²": "^2", "³": "^3"}
_TABLE = {chr(at): latex for at, latex in latexencode.get_builtin_uni2latex_dict().items() if _PORTABLE.match(chr(at))}
_TABLE |= {symbol: rf"\ensuremath{{{math}}}" for symbol, math in _MATH.items()}
_TABLE |= {"|": r"\textbar", "§": r"\S", "–": "--", "—": "---", "…": r"\dots", "’": "'"}
_TABLE |= dict.fromkeys("\n\r\x7f", " ")
# Braced, since at the start of a row they would be read as arguments of the previous line break.
_TABLE |= {each: f"{{{each}}}" for each in "[]*"}
_RULES = [latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, str.maketrans(_TABLE))]
# The combining accents that LaTeX's default font encoding can set. The library lacks many of their letters.
_ACCENTS = str.maketrans("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc")


def escape(text: str) -> str:
    """`text` as ASCII that sets it. A character that pdflatex has no glyph for is given by its code point."""
    encoder = latexencode.UnicodeToLatexEncoder(
        conversion_rules=_RULES, unknown_char_policy=_accented, unknown_char_warning=False
    )
    return encoder.unicode_to_latex(text)


def _accented(character: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and ord(marks[0]) in _ACCENTS:
        return f"\\{marks[0].translate(_ACCENTS)}{{{base}}}"
    return f"(U+{ord(character):04X})"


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


def _line(cells: list[Cell], raw: Mapping[str, str]) -> str:
    return " & ".join(_cell(cell, raw) for cell in cells) + r" \\"


def _cell(cell: Cell, raw: Mapping[str, str]) -> str:
    if cell.bars:
        # Drawn with rules, so that the table needs no image file: ID above the line, OOD below it.
        known, unknown = ([f"{5.5 * height:.1f}pt" for height in bar_heights(counts)] for counts in cell.bars)
        above = "".join(rf"\rule{{3pt}}{{{height}}}" for height in known)
        below = "".join(rf"\rule[-{height}]{{3pt}}{{{height}}}" for height in unknown)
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
