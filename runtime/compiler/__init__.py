"""Turns a graph into a plan: inline and simplify, fuse, hoist, lower."""
