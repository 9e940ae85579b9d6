"""Simulated radar and sonar scenes, and the motion errors that blur them."""
