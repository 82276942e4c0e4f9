"""Object detection and instance segmentation: RetinaNet, and Faster, Mask and Cascade R-CNN."""
