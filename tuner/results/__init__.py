"""Records: their format, the folder that holds them, whether they are fresh, and what they rank."""
