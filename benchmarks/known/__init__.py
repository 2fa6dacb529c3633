"""Trained models whose right verdict is known, because their encoder sees only part of the text."""
