"""CycleGAN (Zhu et al., 2017): two generators between two domains of unpaired images."""
