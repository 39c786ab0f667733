"""A model and its data as a user holds them in memory, in the forms that the engine takes."""
