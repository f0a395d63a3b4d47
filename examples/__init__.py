"""Short programs that fit a liquid to pictures of it. docs/gradients.md shows their results."""
