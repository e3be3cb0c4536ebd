"""Each module here turns what is known of runs into sections of the page."""
