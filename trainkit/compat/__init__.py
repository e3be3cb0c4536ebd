"""Stand-ins for PyTorch's accelerators, so that ported scripts run. Users import them as `trainkit.cuda` and so on."""
