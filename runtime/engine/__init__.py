"""The runtime: function libraries, resources, and what a model may touch."""
