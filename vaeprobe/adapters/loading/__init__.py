"""From what the user names to tensors and settings, whatever the family."""
