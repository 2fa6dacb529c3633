"""Tables as LaTeX, to `\\input` or to copy from. Sentences become comments."""

import re
from collections.abc import Iterable

from vaeprobe.reporting import blocks

PREAMBLE = r"\usepackage[T1]{fontenc} \usepackage{booktabs,graphicx,tabularx}"
ROWS_PER_TABLE = 36
LINE_CHARACTERS = 68  # a wider table is wrapped if it holds sentences, and shrunk otherwise
SENTENCE_CHARACTERS = 40
_MATHS = {"μ": "mu", "σ": "sigma", "β": "beta", "λ": "lambda", "±": "pm", "×": "times", "√": "surd"}
_MATHS |= {"Δ": "Delta", "≥": "geq", "≤": "leq", "≈": "approx", "→": "rightarrow"}
_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_REPLACED = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"$\\{name}$" for character, name in _MATHS.items()}
    | {character: f"\\text{name}{{}}" for character, name in (_WORDS | {"`": "asciigrave"}).items()}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "−": "$-$"}  # after \\, a bracket or a star is an argument
)


def document(parts: Iterable[blocks.Block], title: str) -> str:
    lines, heading = [f"% {blocks.one_line(title)}", f"% Needs {PREAMBLE}"], ""
    for part in parts:
        match part:
            case blocks.Heading():
                heading = part.text
                lines += ["", f"% {blocks.one_line(heading)}"]
            case blocks.Paragraph():
                lines.append(f"% {blocks.one_line(part.text)}")
            case blocks.Banner():
                lines += [f"% {blocks.one_line(line)}" for line in (part.title, *part.lines)]
            case blocks.Table():
                lines += _floats(part, _caption(part, heading or title))
    return "\n".join(lines) + "\n"


def escape(text: blocks.Rich) -> str:
    return re.sub(r"([-,'])(?=\1)", r"\1{}", blocks.one_line(text).translate(_REPLACED))  # no ligatures


def _caption(table: blocks.Table, otherwise: str) -> str:
    """A float stands alone, so it has to explain its own notation."""
    has_margins = any(isinstance(cell, blocks.WithMargin) for row in table.rows for cell in row)
    title, notes = table.title or otherwise, [table.note, "± is a 95% interval." * has_margins]
    stop = "." * (any(notes) and not title.endswith(("?", ".")))
    return " ".join(filter(None, [title + stop, *notes]))


def _floats(table: blocks.Table, caption: str) -> list[str]:
    widths = [
        max(len(blocks.one_line(cell)) for row in (table.columns, *table.rows) for cell in row[at : at + 1])
        for at in range(len(table.columns))
    ]
    too_wide = sum(widths) + 2 * len(widths) > LINE_CHARACTERS
    kinds = "".join(
        "r" if at >= table.text_columns else "X" if too_wide and width > SENTENCE_CHARACTERS else "l"
        for at, width in enumerate(widths)
    )
    begin, end = rf"\begin{{tabular}}{{{kinds}}}", r"\end{tabular}"
    if "X" in kinds:
        begin, end = rf"\begin{{tabularx}}{{\linewidth}}{{{kinds}}}", r"\end{tabularx}"
    elif too_wide:
        begin, end = rf"\resizebox{{\linewidth}}{{!}}{{{begin}", f"{end}}}"

    def line(row: Iterable[blocks.Rich]) -> str:
        cells = [escape(cell) for cell in row]
        cells[table.text_columns :] = [
            re.sub(r"(?<!\w)(?<!\{\})-(?=\d)", "$-$", c) for c in cells[table.text_columns :]
        ]
        return " & ".join(cells) + r" \\" if any(cells) else r"\addlinespace"

    lines = []
    for first in range(0, len(table.rows), ROWS_PER_TABLE):
        lines += [
            *(
                r"\begin{table}[htbp]",
                r"\centering\small",
                rf"\caption{{{escape(caption)}}}\smallskip",
                begin,
                r"\toprule",
            ),
            *(line(table.columns), r"\midrule", *map(line, table.rows[first : first + ROWS_PER_TABLE])),
            *(r"\bottomrule", end, r"\end{table}"),
        ]
    return lines
