"""The explorer as a web app on loopback. It only reads."""
