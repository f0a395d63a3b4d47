"""The camera: where it is at a time, the rays through its pixels, and its shutter."""
