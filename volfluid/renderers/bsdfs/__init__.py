"""How surfaces reflect and refract light.

Every method takes its optics from here, so pictures differ by method and never by formula.
`bsdf.py` has the interface, `dispatch.py` chooses among the kinds, and each kind has a module.
"""
