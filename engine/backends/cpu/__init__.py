"""Generates vector code for the host processor, generated through llvmlite."""
