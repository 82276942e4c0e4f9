"""A GAN outside the package: two optimisers, a gradient penalty, a pool of samples and no validation split."""
