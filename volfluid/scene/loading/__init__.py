"""What is laid over a scene as it is loaded, and how its problems and old versions are handled."""
