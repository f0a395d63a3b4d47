"""What every stage builds on: particles, meshes, errors, maths, and the kernel runtime."""
