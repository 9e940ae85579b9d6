"""MAVLink 2, as an onboard computer that listens and reports, and never commands."""
