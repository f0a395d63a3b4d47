"""The lights: the sun, the sky and its lamps, and how an integrator samples them."""
