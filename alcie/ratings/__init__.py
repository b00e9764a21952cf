"""The user study of Chapter 6: its stimuli, its rating page and its analysis."""
