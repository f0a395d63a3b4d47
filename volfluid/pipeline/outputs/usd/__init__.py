"""A run as one animated USD stage, and the script that opens it in Blender."""
