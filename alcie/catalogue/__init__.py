"""Keeping a captioner current on a catalogue: init, caption, learn, forget and export."""
