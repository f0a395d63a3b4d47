"""Speed and memory against the peers, and validation against experiments and closed forms."""
