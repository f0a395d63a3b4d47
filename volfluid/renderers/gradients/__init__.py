"""The gradients of `raymarch`. The kernel records its rays' legs, and torch replays them."""
