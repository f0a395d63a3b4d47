"""The sparse fill-fraction volume, and the splat that makes it from particles."""
