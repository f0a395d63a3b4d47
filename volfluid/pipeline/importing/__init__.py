"""From particle files to frames: finding, reading, surveying and hashing them."""
