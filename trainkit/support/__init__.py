"""Plumbing that knows nothing of tensors: argument rules, the registry, files, text, notices and downloads."""
