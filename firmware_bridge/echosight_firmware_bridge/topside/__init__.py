"""The ground station's end of the MAVLink link, which receives contacts and acknowledges them."""
