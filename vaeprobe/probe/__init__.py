"""One module per diagnostic. Each has `measure(study) -> Findings`, and prints nothing."""
