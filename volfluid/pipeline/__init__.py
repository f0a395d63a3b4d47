"""Sources of frames, the run folder and the stages that fill it."""
