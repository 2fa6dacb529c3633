"""The trainer. `run.train` takes a preset through its phases; each model family supplies the `Task`s."""
