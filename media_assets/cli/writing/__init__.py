"""Commands that change the store, or write out of it."""
