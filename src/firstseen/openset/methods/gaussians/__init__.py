"""One Gaussian per node of the hierarchy."""
