"""Hardware in the loop: playing the vehicle against a daemon, over the wire alone."""
