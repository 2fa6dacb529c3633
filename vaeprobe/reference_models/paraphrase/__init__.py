"""The paraphrase models of Fu, Feng & Cunningham (2019): Latent Bag of Words and its baselines."""
