"""The one graph form, and its conversions to and from GraphDef and FunctionDef."""
