"""This package holds plumbing that knows nothing of tensors: argument rules, the registry, files, text and so on."""
