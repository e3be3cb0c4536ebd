"""Stand-ins for PyTorch's accelerators and compilers, for ported scripts. Users import `trainkit.cuda` and so on."""
