"""What joins plait to XLA. The manual's page on the architecture has an overview."""
