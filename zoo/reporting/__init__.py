"""report.html, and the per-class scores and pictures of the VisualDL logs."""
