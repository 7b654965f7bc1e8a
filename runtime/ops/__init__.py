"""The ops, a family a module. `registry` finds them and imports a family on first use."""
