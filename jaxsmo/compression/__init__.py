"""Models on a few shared vectors: trained on landmarks, or compressed from a full model."""
