"""The sky, the sun, caustics and the irradiance maps that hold their light."""
