"""The command line: it parses options, calls the lab and prints."""

# What these commands print fits one screen, unless --verbose asks for more.
BRIEF = ("check", "sweep", "bench", "predict", "profile")
