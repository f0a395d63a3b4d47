"""Small numerical tools: for torch (`tensors`), for kernels (`inline`, `lanes`), and solvers."""
