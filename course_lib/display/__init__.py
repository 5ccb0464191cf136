"""Cards and figures. They are handed values: nothing here imports anyone's answers."""
