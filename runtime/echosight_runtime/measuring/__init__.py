"""What sizing an object rests on: the lie of the ground, and its shadow."""
