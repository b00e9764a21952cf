"""`alcie review`: a local page on which a person approves or corrects each caption beside its photograph."""
