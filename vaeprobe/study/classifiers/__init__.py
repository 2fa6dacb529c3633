"""The classifiers that probes train on latents and on text."""
