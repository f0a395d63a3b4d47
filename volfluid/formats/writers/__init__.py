"""Write meshes, points and volumes, a module for each format."""
