"""How surfaces reflect and refract light."""
