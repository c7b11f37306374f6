"""Tables in other databases, kept equal to tables here."""
