# The numbers that the thesis prints, drawn by the same code as a measured study. Nothing is trained or downloaded.
#
#   alcie reproduce published        under 2 minutes
name: published
published: true
