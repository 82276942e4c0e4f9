"""StarGAN (Choi et al., 2018) and STGAN (Liu et al., 2019): one generator that edits attributes."""
