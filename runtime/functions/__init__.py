"""Trace types, tracing and dispatch: one path for traced and loaded functions."""
