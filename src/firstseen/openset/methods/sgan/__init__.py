"""The semi-supervised GAN, with a DCGAN for rare classes."""
