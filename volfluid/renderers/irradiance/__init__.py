"""Light that is computed before rays are traced: caustics, shadows and ambient light."""
