"""How often the verdicts and intervals are right. See docs/calibration.md."""
