"""Reading things from z: the rows to learn from, what is asked for, and the classifier that answers."""
