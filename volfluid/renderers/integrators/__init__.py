"""Light transport: the tracers that the methods are built from."""
