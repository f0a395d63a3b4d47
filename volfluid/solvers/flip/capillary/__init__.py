"""Surface tension and wetting, for the FLIP solver. Start with `tension`."""
