"""What the FLIP solver does at solids: it moves the free ones, and keeps thin ones tight."""
