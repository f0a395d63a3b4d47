"""Tank walls and solids: their shapes, poses and signed distances."""
