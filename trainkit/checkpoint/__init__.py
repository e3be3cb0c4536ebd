"""This package stores models and runs as safetensors files, and reads them back."""
