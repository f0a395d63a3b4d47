"""The validation cases. Each takes a resolution, so that the tests run coarse versions of them."""
