"""What runs on board: readers, detection, autofocus, recognition and the daemon."""
