"""Silence while a Hugging Face model loads, with the caller's own settings put back."""

from collections.abc import Iterator
from contextlib import contextmanager
from logging import CRITICAL


@contextmanager
def quietly() -> Iterator[None]:
    """Hugging Face's libraries log and draw bars on their own; our own checks replace their reports."""
    from huggingface_hub import utils as hub_utils
    from transformers.utils import logging

    level, hub_level = logging.get_verbosity(), hub_utils.logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity(CRITICAL)
    hub_utils.logging.set_verbosity(CRITICAL)
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        hub_utils.logging.set_verbosity(hub_level)
        if had_bars:
            logging.enable_progress_bar()
