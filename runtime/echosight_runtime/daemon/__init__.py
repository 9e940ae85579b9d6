"""The onboard service. It is handed its links, so it knows no protocol."""
