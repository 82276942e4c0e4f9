"""Image-to-image translation: CycleGAN, StarGAN and STGAN."""
