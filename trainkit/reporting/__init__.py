"""This package makes the page of `trainkit report`. See docs/reports.md."""
