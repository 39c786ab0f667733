"""The backbones and the GAN."""
