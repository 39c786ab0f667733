"""From the publishers' files to the memory-mapped image sets that jobs read."""
