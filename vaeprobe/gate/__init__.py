"""Rules, and the decision whether a report meets them. Nothing here needs torch."""
