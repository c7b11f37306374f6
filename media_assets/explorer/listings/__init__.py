"""Sets, failures and changes as lists that can be filtered, sorted and turned into cards."""
