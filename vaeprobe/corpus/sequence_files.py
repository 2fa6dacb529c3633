"""FASTA and FASTQ, whose headers and wrapped lines would each be read as a document."""

import re

from vaeprobe.corpus.table import Origin

HEAD_CHARACTERS = 2**14
_RESIDUES = r"[A-Za-z*.-]+"
_RECORDS = {
    "FASTA": re.compile(rf"(?:[;#].*\n)*(?:>.*\n(?:{_RESIDUES}\n)+)+"),
    "FASTQ": re.compile(rf"(?:@.*\n{_RESIDUES}\n\+.*\n\S+\n)+"),
}


def refuse_sequence_files(text: str, origin: Origin) -> None:
    head = "".join(f"{line}\n" for line in map(str.strip, text[:HEAD_CHARACTERS].split("\n")) if line)
    for name, pattern in _RECORDS.items():
        if (records := pattern.match(head)) and 2 * records.end() > len(head):
            raise origin.error(
                f"it is in {name} format, which is not read",
                "Save one whole sequence a line, without the headers, and give --unit char.",
            )
