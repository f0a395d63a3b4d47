"""What any liquid solver shares: seeding, emitters, drains, forces, probes and mixing."""
