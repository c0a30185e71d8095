"""The command line: it parses options, calls the lab and prints."""
