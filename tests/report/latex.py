"""Compiling exhibits as a paper would."""

import os
import re
import shutil
import subprocess

import pytest

DOCUMENT = r"""\documentclass{article}\usepackage{booktabs,graphicx}
\let\plain\resizebox\newsavebox\whole
\renewcommand\resizebox[3]{\sbox\whole{#3}\typeout{WIDTH \current\space\the\wd\whole}\plain{#1}{#2}{\usebox\whole}}
\begin{document}%s\end{document}"""
LINE, FONT = 345, 8  # points


def typeset(folder, names):
    """The smallest font size, in points, at which each table is set. Fails if one does not fit its page."""
    if not shutil.which("pdflatex"):
        if os.environ.get("CI") == "true":
            pytest.fail("pdflatex is not on PATH")
        pytest.skip("needs pdflatex on PATH")
    inputs = "\n".join(rf"\def\current{{{name}}}\input{{{name}}}\clearpage" for name in names)
    (folder.parent / "all.tex").write_text(DOCUMENT % inputs)
    command = [
        "pdflatex",
        "-no-shell-escape",
        "-halt-on-error",
        "-interaction=nonstopmode",
        "-output-directory=..",
    ]
    result = subprocess.run(
        [*command, "../all.tex"], cwd=folder, capture_output=True, text=True, errors="replace"
    )
    assert result.returncode == 0, result.stdout[-2000:]
    assert re.findall(r".*\n?.*Float too large.*", result.stdout) == []
    widths = sorted(
        (float(width), name) for name, width in re.findall(r"WIDTH (\w+) ([\d.]+)pt", result.stdout)
    )
    return {name: FONT * min(1, LINE / width) for width, name in widths}
