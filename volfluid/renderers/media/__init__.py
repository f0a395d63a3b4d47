"""How the inside of a liquid, of foam or of smoke absorbs and scatters light."""
