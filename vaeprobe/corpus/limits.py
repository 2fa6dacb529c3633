"""Sizes past which a file is refused. All lie well above the corpora that text VAEs are trained on."""

MAX_BYTES = 2**30  # one file, after decompression
MAX_ROWS = 10_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 100_000_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_DOCUMENT_CHARACTERS = 100_000
MAX_CLASSES = 1_000
