"""Working with PyTorch: transfers between devices, gradients, modes, and changes in place."""
