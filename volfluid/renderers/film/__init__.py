"""What is done to a picture after any method: alpha, overlays and debug views."""
