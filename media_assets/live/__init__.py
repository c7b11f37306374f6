"""Following local folders by their file events."""
