"""Files: finding them, reading each format behind one contract, and writing without losing anything."""
