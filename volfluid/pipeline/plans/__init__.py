"""Which files a command makes, under which cache keys. `outputs` has the code that writes them."""
