"""Reading and writing SavedModels."""
