"""The autofocus judge (DAFI)."""
