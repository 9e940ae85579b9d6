"""Jobs over many files: each bad one is reported, and the rest go on."""
