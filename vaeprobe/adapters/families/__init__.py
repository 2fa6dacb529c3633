"""One module or folder for each family of checkpoints. `adapters.FAMILIES` lists them."""
