"""The render methods, and the camera, optics and environment that they share."""
