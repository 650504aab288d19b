"""The density method: a normalizing flow on an autoencoder's code."""
