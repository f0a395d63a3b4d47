"""Where frames come from: `FrameSource`, and its four kinds."""
