"""The kinds of data that trainkit opens."""
