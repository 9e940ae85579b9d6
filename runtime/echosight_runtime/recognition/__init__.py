"""Few-shot recognition: windows, galleries and the heads fitted to them."""
