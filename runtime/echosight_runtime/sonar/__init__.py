"""From the pings of a side-scan sonar to scenes on the ground."""
