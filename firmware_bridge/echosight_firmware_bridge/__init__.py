"""Wire formats and links to the vehicle, and the harness that plays one."""
