"""Reading CSV as people and spreadsheets save it. Manifests and virtual tables both read through this."""
